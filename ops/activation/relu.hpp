// max(x, 0), with slope 0 at 0.
#pragma once

#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {

struct Relu : Elementwise<Relu> {
  template <class T>
  GRADCHECK_HOST_DEVICE static T definition(const T& x) {
    return x < 0 ? T(0) : x;
  }

  GRADCHECK_HOST_DEVICE static double slope(double x) { return x > 0 ? 1 : 0; }
};

}  // namespace gradcheck::ops
