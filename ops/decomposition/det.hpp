// The determinant of each matrix.
#pragma once

#include "ops/support/decompositions.hpp"
#include "ops/support/square.hpp"

namespace gradcheck::ops {

struct Det {
  static Op declare(const Op& op) {
    return op.with_input("a", well_conditioned().as_free())
        .with_shape_rule(shape_rule)
        .with_fuzz_shapes(square_shapes)
        .with_example({{13, 13}})
        .with_example({{3, 5, 5}});
  }

  static std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& /*attrs*/) {
    count_squares(in[0]);
    return {sub_shape(in[0], 0, in[0].rank() - 2)};
  }

  template <class T>
  static void reference(Inputs<T> in, Outputs<T> out, const Attrs& /*attrs*/) {
    const Index n = in[0].shape()[-1];
    for (Index i = 0; i < out[0].size(); ++i) {
      std::vector<T> a(in[0].data() + i * n * n, in[0].data() + (i + 1) * n * n);
      out[0][i] = eliminate<T>(a, n, nullptr, 0);
    }
  }

  template <class Machine>
  static void forward(Machine& machine, const ForwardCall& call) {
    const Index n = call.input(0).shape()[-1];
    const double* const a = machine.read(call.input(0));
    double* const y = machine.write(call.output(0));
    machine.for_each(call.output(0).size(), n * n,
                     [=](Index i) { y[i] = determinant(a + i * n * n, n); });
  }

  template <class Machine>
  static void backward(Machine& machine, const BackwardCall& call) {
    const Index n = call.input(0).shape()[-1];
    const double* const a = machine.read(call.input(0));
    const double* const upstream = machine.read(call.upstream(0));
    double* const gradient = write_gradient(machine, call, 0);
    machine.for_each(call.upstream(0).size(), n * n, [=](Index i) {
      determinant_gradient(a + i * n * n, upstream[i], n, gradient + i * n * n);
    });
  }
};

}  // namespace gradcheck::ops
