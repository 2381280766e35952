// a / b, broadcast.
#pragma once

#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {

struct Div : Elementwise<Div, 2> {
  static constexpr bool kIsHolomorphic = true;

  static Op declare(const Op& op) {
    return Elementwise::declare(op).with_domain("b", Domain::nonzero());
  }

  template <class T>
  GRADCHECK_HOST_DEVICE static T definition(const T& a, const T& b) {
    return a / b;
  }

  template <class T>
  GRADCHECK_HOST_DEVICE static std::array<T, 2> slopes(T a, T b) {
    return {T(1) / b, -(a / b) / b};
  }

  static Curvatures<2> curvatures(double a, double b) {
    return {{{0, -1 / b / b}, {-1 / b / b, a / b / b / b * 2}}};
  }
};

}  // namespace gradcheck::ops
