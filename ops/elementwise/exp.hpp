// The exponential.
#pragma once

#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {

struct Exp : Elementwise<Exp> {
  static constexpr bool kIsHolomorphic = true;

  template <class T>
  GRADCHECK_HOST_DEVICE static T definition(const T& x) {
    return math::exp(x);
  }

  template <class T>
  GRADCHECK_HOST_DEVICE static T slope(T x) {
    return std::exp(x);
  }

  static double curvature(double x) { return std::exp(x); }
};

}  // namespace gradcheck::ops
