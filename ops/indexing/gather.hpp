// The elements of x that the indices name along an axis: y[i, j] = x[indices[i, j], j] for axis 0.
#pragma once

#include "ops/support/indexed.hpp"

namespace gradcheck::ops {

struct Gather {
  static Op declare(const Op& op) {
    return with_indexed_inputs(op)
        .with_shape_rule(shape_rule)
        .with_example({{7, 29}, {9, 29}})
        .with_example({{3, 13, 5}, {2, 17, 3}}, {{"axis", -2}});
  }

  static std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& attrs) {
    require_indices_fit(in, attrs);
    return {in[1]};
  }

  template <class T>
  static void reference(Inputs<T> in, Outputs<T> out, const Attrs& attrs) {
    for_each_indexed(in, attrs, [&](Index i, Index place) { out[0][i] = in[0][place]; });
  }

  template <class Machine>
  static void forward(Machine& machine, const ForwardCall& call) {
    follow_indices(machine, call, true, machine.read(call.input(0)), machine.write(call.output(0)));
  }

  template <class Machine>
  static void backward(Machine& machine, const BackwardCall& call) {
    if (!call.wants_gradient(0)) return;
    double* const dx = write_filled(machine, call.gradient(0), 0);
    follow_indices(machine, call, false, machine.read(call.upstream(0)), dx);
  }
};

}  // namespace gradcheck::ops
