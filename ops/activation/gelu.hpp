// x times the normal distribution function: the exact GELU, not its tanh approximation.
#pragma once

#include "ops/support/elementwise.hpp"
#include "ops/support/special.hpp"

namespace gradcheck::ops {

struct Gelu : Elementwise<Gelu> {
  template <class T>
  GRADCHECK_HOST_DEVICE static T normal_cdf(const T& x) {
    return math::erfc(-x * math::sqrt(T(0.5))) / 2;
  }

  GRADCHECK_HOST_DEVICE static double density(double x) {
    return std::exp(-x * x / 2) / std::sqrt(2 * kPi);
  }

  template <class T>
  GRADCHECK_HOST_DEVICE static T definition(const T& x) {
    return x * normal_cdf(x);
  }

  GRADCHECK_HOST_DEVICE static double slope(double x) { return normal_cdf(x) + x * density(x); }
  static double curvature(double x) { return 2 * density(x) - x * (x * density(x)); }
};

}  // namespace gradcheck::ops
