// The hyperbolic tangent.
#pragma once

#include "ops/support/function.hpp"

namespace gradcheck::ops {

struct Tanh {
  template <class T>
  GRADCHECK_HOST_DEVICE static T value(const T& x) {
    return math::tanh(x);
  }

  template <class T>
  GRADCHECK_HOST_DEVICE static T slope(T /*x*/, T y) {
    return 1 - y * y;
  }
};

}  // namespace gradcheck::ops
