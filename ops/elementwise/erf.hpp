// The error function.
#pragma once

#include "ops/support/elementwise.hpp"
#include "ops/support/special.hpp"

namespace gradcheck::ops {

struct Erf : Elementwise<Erf> {
  template <class T>
  GRADCHECK_HOST_DEVICE static T definition(const T& x) {
    return math::erf(x);
  }

  GRADCHECK_HOST_DEVICE static double slope(double x) {
    return 2 / std::sqrt(kPi) * std::exp(-x * x);
  }
  static double curvature(double x) { return -2 * (x * slope(x)); }
};

}  // namespace gradcheck::ops
