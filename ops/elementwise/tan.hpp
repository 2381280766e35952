// The tangent. Its domain is the branch through 0.
#pragma once

#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {

struct Tan : Elementwise<Tan> {
  static Op declare(const Op& op) {
    return Elementwise::declare(
        op, Domain::range(-1.25, 1.25).with_bounds(-std::numbers::pi / 2, std::numbers::pi / 2));
  }

  template <class T>
  GRADCHECK_HOST_DEVICE static T definition(const T& x) {
    return math::tan(x);
  }

  GRADCHECK_HOST_DEVICE static double slope(double x) { return 1 + std::tan(x) * std::tan(x); }
  static double curvature(double x) { return 2 * std::tan(x) * slope(x); }
};

}  // namespace gradcheck::ops
