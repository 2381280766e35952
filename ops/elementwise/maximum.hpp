// The larger of a and b, broadcast. A NaN wins, and a tie shares the gradient.
#pragma once

#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {

struct Maximum : Elementwise<Maximum, 2> {
  template <class T>
  GRADCHECK_HOST_DEVICE static T definition(const T& a, const T& b) {
    return a < b || math::isnan(b) ? b : a;
  }

  GRADCHECK_HOST_DEVICE static Slopes<2> slopes(double a, double b) {
    if (a == b) return {0.5, 0.5};
    return {a < b ? 0.0 : 1.0, a > b ? 0.0 : 1.0};
  }
};

}  // namespace gradcheck::ops
