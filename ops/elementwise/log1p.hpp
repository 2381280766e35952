// log(1 + x).
#pragma once

#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {

struct Log1p : Elementwise<Log1p> {
  static Op declare(const Op& op) {
    return Elementwise::declare(op, Domain::range(-0.75, 3).with_bounds(-1, kInfinity));
  }

  template <class T>
  GRADCHECK_HOST_DEVICE static T definition(const T& x) {
    return math::log1p(x);
  }

  GRADCHECK_HOST_DEVICE static double slope(double x) { return 1 / (1 + x); }
  static double curvature(double x) { return -slope(x) * slope(x); }
};

}  // namespace gradcheck::ops
