// 1 / (1 + exp(-x)). Its slope comes from x, since y (1 - y) loses the upper tail.
#pragma once

#include "ops/support/elementwise.hpp"
#include "ops/support/special.hpp"

namespace gradcheck::ops {

struct Sigmoid : Elementwise<Sigmoid> {
  template <class T>
  static T definition(const T& x) {
    return 1 / (1 + math::exp(-x));
  }

  GRADCHECK_HOST_DEVICE static double value(double x) { return logistic(x); }
  GRADCHECK_HOST_DEVICE static double slope(double x) { return logistic_slope(x); }
  static double curvature(double x) { return -std::tanh(x / 2) * slope(x); }
};

}  // namespace gradcheck::ops
