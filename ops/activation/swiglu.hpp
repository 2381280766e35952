// silu(gate) * up, broadcast.
#pragma once

#include "ops/activation/silu.hpp"

namespace gradcheck::ops {

struct Swiglu : Elementwise<Swiglu, 2> {
  static Op declare(const Op& op) {
    return Elementwise::declare(op, {"gate", "up"}, Domain::normal());
  }

  template <class T>
  static T definition(const T& gate, const T& up) {
    return gate / (1 + math::exp(-gate)) * up;
  }

  GRADCHECK_HOST_DEVICE static double value(double gate, double up) {
    return Silu::value(gate) * up;
  }

  GRADCHECK_HOST_DEVICE static Slopes<2> slopes(double gate, double up) {
    return {Silu::slope(gate) * up, Silu::value(gate)};
  }

  static Curvatures<2> curvatures(double gate, double up) {
    return {{{Silu::curvature(gate) * up, Silu::slope(gate)}, {Silu::slope(gate), 0}}};
  }
};

}  // namespace gradcheck::ops
