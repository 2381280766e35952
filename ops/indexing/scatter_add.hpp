// x with the source added where the indices say: y[indices[i, j], j] += source[i, j] for axis 0.
#pragma once

#include "ops/support/indexed.hpp"

namespace gradcheck::ops {

struct ScatterAdd {
  static Op declare(const Op& op) {
    return with_indexed_inputs(op)
        .with_input("source")
        .with_shape_rule(shape_rule)
        .with_example({{7, 29}, {5, 29}, {5, 29}})
        .with_example({{3, 13, 5}, {2, 17, 3}, {2, 17, 3}}, {{"axis", -2}});
  }

  static std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& attrs) {
    require_indices_fit(in, attrs);
    if (in[1] != in[2]) reject_shapes("indices and a source of one shape", {in[1], in[2]});
    return {in[0]};
  }

  template <class T>
  static void reference(Inputs<T> in, Outputs<T> out, const Attrs& attrs) {
    std::copy(in[0].begin(), in[0].end(), out[0].begin());
    for_each_indexed(in, attrs, [&](Index i, Index place) { out[0][place] += in[2][i]; });
  }

  template <class Machine>
  static void forward(Machine& machine, const ForwardCall& call) {
    double* const y = machine.write(call.output(0));
    copy_values(machine, machine.read(call.input(0)), y, call.input(0).size());
    follow_indices(machine, call, false, machine.read(call.input(2)), y);
  }

  template <class Machine>
  static void backward(Machine& machine, const BackwardCall& call) {
    const double* const upstream = machine.read(call.upstream(0));
    if (call.wants_gradient(0))
      copy_values(machine, upstream, machine.write(call.gradient(0)), call.input(0).size());
    if (call.wants_gradient(2))
      follow_indices(machine, call, true, upstream, machine.write(call.gradient(2)));
  }
};

}  // namespace gradcheck::ops
