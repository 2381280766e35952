// a * b, broadcast.
#pragma once

#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {

struct Mul : Elementwise<Mul, 2> {
  static constexpr bool kIsHolomorphic = true;

  template <class T>
  GRADCHECK_HOST_DEVICE static T definition(const T& a, const T& b) {
    return a * b;
  }

  template <class T>
  GRADCHECK_HOST_DEVICE static std::array<T, 2> slopes(T a, T b) {
    return {b, a};
  }

  static Curvatures<2> curvatures(double /*a*/, double /*b*/) { return {{{0, 1}, {1, 0}}}; }
};

}  // namespace gradcheck::ops
