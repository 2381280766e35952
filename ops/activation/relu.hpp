// max(x, 0), with slope 0 at 0.
#pragma once

#include "ops/support/function.hpp"

namespace gradcheck::ops {

struct Relu {
  template <class T>
  GRADCHECK_HOST_DEVICE static T value(const T& x) {
    return x < 0 ? T(0) : x;
  }

  template <class T>
  GRADCHECK_HOST_DEVICE static T slope(T x, T /*y*/) {
    return x > 0 ? 1 : 0;
  }
};

}  // namespace gradcheck::ops
