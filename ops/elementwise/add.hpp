// a + b, broadcast.
#pragma once

#include "ops/support/function.hpp"

namespace gradcheck::ops {

struct Add {
  template <class T>
  GRADCHECK_HOST_DEVICE static T value(const T& a, const T& b) {
    return a + b;
  }

  template <class T>
  GRADCHECK_HOST_DEVICE static std::array<T, 2> slopes(T /*a*/, T /*b*/) {
    return {1, 1};
  }
};

}  // namespace gradcheck::ops
