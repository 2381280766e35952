// |x|, with slope 0 at 0.
#pragma once

#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {

struct Abs : Elementwise<Abs> {
  template <class T>
  GRADCHECK_HOST_DEVICE static T definition(const T& x) {
    return math::abs(x);
  }

  GRADCHECK_HOST_DEVICE static double slope(double x) { return x == 0 ? 0 : std::copysign(1.0, x); }
};

}  // namespace gradcheck::ops
