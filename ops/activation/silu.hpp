// x times its sigmoid.
#pragma once

#include "ops/support/elementwise.hpp"
#include "ops/support/special.hpp"

namespace gradcheck::ops {

struct Silu : Elementwise<Silu> {
  template <class T>
  static T definition(const T& x) {
    return x / (1 + math::exp(-x));
  }

  GRADCHECK_HOST_DEVICE static double value(double x) { return x * logistic(x); }
  GRADCHECK_HOST_DEVICE static double slope(double x) {
    return logistic(x) + x * logistic_slope(x);
  }
  static double curvature(double x) { return logistic_slope(x) * (2 - x * std::tanh(x / 2)); }
};

}  // namespace gradcheck::ops
