// 1 / sqrt(x).
#pragma once

#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {

struct Rsqrt : Elementwise<Rsqrt> {
  static Op declare(const Op& op) { return Elementwise::declare(op, Domain::positive()); }

  template <class T>
  GRADCHECK_HOST_DEVICE static T definition(const T& x) {
    return 1 / math::sqrt(x);
  }

  GRADCHECK_HOST_DEVICE static double slope(double x) { return -0.5 / std::sqrt(x) / x; }
  static double curvature(double x) { return -1.5 * slope(x) / x; }
};

}  // namespace gradcheck::ops
