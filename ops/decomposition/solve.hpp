// The x with a x = b, for a matrix or a vector b.
#pragma once

#include "ops/support/decompositions.hpp"
#include "ops/support/square.hpp"

namespace gradcheck::ops {

struct Solve {
  static Op declare(const Op& op) {
    return op.with_input("a", well_conditioned())
        .with_input("b")
        .with_shape_rule(shape_rule)
        .with_fuzz_shapes(fuzz_shapes)
        .with_example({{11, 11}, {11, 7}})
        .with_example({{3, 5, 5}, {3, 5}});
  }

  static Example fuzz_shapes(const FuzzDraw& draw) {
    const Shape a = square_shapes(draw).shapes[0];
    return {{a, draw.flag("is a vector") ? a.without_axis(-1)
                                         : with_extent(a, -1, draw.extent("columns"))}};
  }

  static std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& /*attrs*/) {
    count_squares(in[0]);
    const Shape rows = in[0].without_axis(-1);
    if (in[1] != rows && (in[1].rank() != in[0].rank() || in[1].without_axis(-1) != rows))
      reject_shapes("shapes [..., n, n] and [..., n, k] or [..., n]", in);
    return {in[1]};
  }

  static Index columns_of(const Shape& a, const Shape& b) {
    return b.rank() == a.rank() ? b[-1] : 1;
  }

  template <class T>
  static void reference(Inputs<T> in, Outputs<T> out, const Attrs& /*attrs*/) {
    const Index n = in[0].shape()[-1];
    const Index columns = columns_of(in[0].shape(), in[1].shape());
    std::copy(in[1].begin(), in[1].end(), out[0].begin());
    for (Index i = 0; i * n * n < in[0].size(); ++i) {
      std::vector<T> a(in[0].data() + i * n * n, in[0].data() + (i + 1) * n * n);
      T* const x = out[0].data() + i * n * columns;
      eliminate(a, n, x, columns);
      for (Index r = n - 1; r >= 0; --r) {
        for (Index k = r + 1; k < n; ++k) {
          for (Index c = 0; c < columns; ++c)
            x[r * columns + c] -= a[r * n + k] * x[k * columns + c];
        }
        for (Index c = 0; c < columns; ++c) x[r * columns + c] /= a[r * n + r];
      }
    }
  }

  template <class Machine>
  static void forward(Machine& machine, const ForwardCall& call) {
    const Index n = call.input(0).shape()[-1];
    const Index k = columns_of(call.input(0).shape(), call.input(1).shape());
    const double* const a = machine.read(call.input(0));
    const double* const b = machine.read(call.input(1));
    double* const x = machine.write(call.output(0));
    machine.for_each(count_squares(call.input(0).shape()), n * n, [=](Index i) {
      solve_system(a + i * n * n, b + i * n * k, n, k, x + i * n * k);
    });
  }

  template <class Machine>
  static void backward(Machine& machine, const BackwardCall& call) {
    const Index n = call.input(0).shape()[-1];
    const Index k = columns_of(call.input(0).shape(), call.input(1).shape());
    const double* const a = machine.read(call.input(0));
    const double* const b = machine.read(call.input(1));
    const double* const upstream = machine.read(call.upstream(0));
    double* const of_a = write_gradient(machine, call, 0);
    double* const of_b = write_gradient(machine, call, 1);
    machine.for_each(count_squares(call.input(0).shape()), n * n, [=](Index i) {
      solve_gradients(a + i * n * n, b + i * n * k, upstream + i * n * k, n, k, of_a + i * n * n,
                      of_b + i * n * k);
    });
  }
};

}  // namespace gradcheck::ops
