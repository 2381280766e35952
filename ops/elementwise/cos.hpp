// The cosine.
#pragma once

#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {

struct Cos : Elementwise<Cos> {
  template <class T>
  GRADCHECK_HOST_DEVICE static T definition(const T& x) {
    return math::cos(x);
  }

  GRADCHECK_HOST_DEVICE static double slope(double x) { return -std::sin(x); }
  static double curvature(double x) { return -std::cos(x); }
};

}  // namespace gradcheck::ops
