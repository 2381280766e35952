// a where the condition holds, and b elsewhere, all three broadcast.
#pragma once

#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {

struct Where : Elementwise<Where, 3> {
  static Op declare(const Op& op) {
    return Elementwise::declare(op, {"condition", "a", "b"}, Domain::normal())
        .with_domain("condition", Domain::mask())
        .with_example({{3, 1, 17}, {5, 1}, {}});
  }

  template <class T>
  GRADCHECK_HOST_DEVICE static T definition(const T& condition, const T& a, const T& b) {
    return condition != 0 ? a : b;
  }

  GRADCHECK_HOST_DEVICE static Slopes<3> slopes(double condition, double /*a*/, double /*b*/) {
    return condition != 0 ? Slopes<3>{0, 1, 0} : Slopes<3>{0, 0, 1};
  }
};

}  // namespace gradcheck::ops
