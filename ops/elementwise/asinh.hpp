// The inverse hyperbolic sine.
#pragma once

#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {

struct Asinh : Elementwise<Asinh> {
  template <class T>
  GRADCHECK_HOST_DEVICE static T definition(const T& x) {
    return math::asinh(x);
  }

  GRADCHECK_HOST_DEVICE static double slope(double x) { return 1 / std::hypot(1.0, x); }
  static double curvature(double x) { return -x * slope(x) * slope(x) * slope(x); }
};

}  // namespace gradcheck::ops
