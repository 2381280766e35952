// x times the normal distribution function: the exact GELU, not its tanh approximation.
#pragma once

#include "ops/support/function.hpp"

namespace gradcheck::ops {

struct Gelu {
  template <class T>
  GRADCHECK_HOST_DEVICE static T normal_cdf(const T& x) {
    return math::erfc(-x * math::sqrt(T(0.5))) / 2;
  }

  template <class T>
  GRADCHECK_HOST_DEVICE static T value(const T& x) {
    return x * normal_cdf(x);
  }

  template <class T>
  GRADCHECK_HOST_DEVICE static T slope(T x, T /*y*/) {
    return normal_cdf(x) + x * std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi_v<T>);
  }
};

}  // namespace gradcheck::ops
