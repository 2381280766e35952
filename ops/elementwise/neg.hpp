// -x.
#pragma once

#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {

struct Neg : Elementwise<Neg> {
  static constexpr bool kIsHolomorphic = true;

  template <class T>
  GRADCHECK_HOST_DEVICE static T definition(const T& x) {
    return -x;
  }

  template <class T>
  GRADCHECK_HOST_DEVICE static T slope(T /*x*/) {
    return T(-1);
  }
};

}  // namespace gradcheck::ops
