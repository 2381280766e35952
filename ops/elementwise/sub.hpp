// a - b, broadcast.
#pragma once

#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {

struct Sub : Elementwise<Sub, 2> {
  static constexpr bool kIsHolomorphic = true;

  template <class T>
  GRADCHECK_HOST_DEVICE static T definition(const T& a, const T& b) {
    return a - b;
  }

  template <class T>
  GRADCHECK_HOST_DEVICE static std::array<T, 2> slopes(T /*a*/, T /*b*/) {
    return {T(1), T(-1)};
  }
};

}  // namespace gradcheck::ops
