// The inner product of two vectors.
#pragma once

#include "ops/support/machine.hpp"

namespace gradcheck::ops {

struct Dot {
  static Op declare(const Op& op) {
    return op.with_input("a")
        .with_input("b")
        .with_shape_rule(shape_rule)
        .with_example({{203}, {203}});
  }

  static std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& /*attrs*/) {
    if (in[0].rank() != 1 || in[0] != in[1]) reject_shapes("shapes [n] and [n]", in);
    return {Shape{}};
  }

  template <class T>
  static void reference(Inputs<T> in, Outputs<T> out, const Attrs& /*attrs*/) {
    for (Index k = 0; k < in[0].size(); ++k) out[0][0] += in[0][k] * in[1][k];
  }

  template <class Machine>
  static void forward(Machine& machine, const ForwardCall& call) {
    const Index length = call.input(0).size();
    const double* const a = machine.read(call.input(0));
    const double* const b = machine.read(call.input(1));
    double* const y = machine.write(call.output(0));
    machine.for_each(1, length, [=] GRADCHECK_KERNEL(Index i) {
      y[i] = total_of(length, [&](Index k) { return a[k] * b[k]; });
    });
  }

  template <class Machine>
  static void backward(Machine& machine, const BackwardCall& call) {
    const double* const upstream = machine.read(call.upstream(0));
    for (int input = 0; input < 2; ++input) {
      if (!call.wants_gradient(input)) continue;
      const double* const other = machine.read(call.input(1 - input));
      double* const gradient = machine.write(call.gradient(input));
      machine.for_each(call.input(0).size(), 1,
                       [=] GRADCHECK_KERNEL(Index k) { gradient[k] = *upstream * other[k]; });
    }
  }
};

}  // namespace gradcheck::ops
