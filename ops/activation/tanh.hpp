// The hyperbolic tangent. Its slope comes from x, since 1 - y^2 loses the tails.
#pragma once

#include "ops/support/elementwise.hpp"
#include "ops/support/special.hpp"

namespace gradcheck::ops {

struct Tanh : Elementwise<Tanh> {
  template <class T>
  GRADCHECK_HOST_DEVICE static T definition(const T& x) {
    return math::tanh(x);
  }

  GRADCHECK_HOST_DEVICE static double slope(double x) { return 4 * logistic_slope(2 * x); }
  static double curvature(double x) { return -2 * std::tanh(x) * slope(x); }
};

}  // namespace gradcheck::ops
