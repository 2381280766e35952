// The sine.
#pragma once

#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {

struct Sin : Elementwise<Sin> {
  template <class T>
  GRADCHECK_HOST_DEVICE static T definition(const T& x) {
    return math::sin(x);
  }

  GRADCHECK_HOST_DEVICE static double slope(double x) { return std::cos(x); }
  static double curvature(double x) { return -std::sin(x); }
};

}  // namespace gradcheck::ops
