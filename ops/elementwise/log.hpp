// The natural logarithm.
#pragma once

#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {

struct Log : Elementwise<Log> {
  static Op declare(const Op& op) { return Elementwise::declare(op, Domain::positive()); }

  template <class T>
  GRADCHECK_HOST_DEVICE static T definition(const T& x) {
    return math::log(x);
  }

  GRADCHECK_HOST_DEVICE static double slope(double x) { return 1 / x; }
  static double curvature(double x) { return -1 / x / x; }
};

}  // namespace gradcheck::ops
