// exp(x) - 1.
#pragma once

#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {

struct Expm1 : Elementwise<Expm1> {
  template <class T>
  GRADCHECK_HOST_DEVICE static T definition(const T& x) {
    return math::expm1(x);
  }

  GRADCHECK_HOST_DEVICE static double slope(double x) { return std::exp(x); }
  static double curvature(double x) { return std::exp(x); }
};

}  // namespace gradcheck::ops
