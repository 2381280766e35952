// x times the transpose of a weight. Each of the kernels' three products rounds its two operands to
// e4m3, with a scale for each run that it sums over.
#pragma once

#include <cmath>

#include "ops/support/machine.hpp"

namespace gradcheck::ops {

struct QuantizedLinear {
  /// `count` runs of `length` values.
  struct Runs {
    const double* values;
    Index count;
    Index length;
    /// The runs are the columns of a row-major matrix, and not its rows.
    bool are_columns;
  };

  static Op declare(const Op& op) {
    return op.with_input("x")
        .with_input("weight")
        .with_arithmetic(Arithmetic::FP8)
        .with_shape_rule(shape_rule)
        .with_fuzz_shapes([](const FuzzDraw& draw) {
          const Index width = draw.extent("width");
          return Example{{{draw.extent("rows"), width}, {draw.extent("features"), width}}};
        })
        .with_example({{16, 32}, {16, 32}})
        .with_example({{2, 5, 19}, {7, 19}});
  }

  static std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& /*attrs*/) {
    if (in[0].rank() == 0 || in[1].rank() != 2 || in[0][-1] != in[1][1])
      reject_shapes("shapes [..., k] and [n, k]", in);
    std::vector<Index> extents = in[0].extents();
    extents.back() = in[1][0];
    return {Shape(extents)};
  }

  template <class T>
  static void reference(Inputs<T> in, Outputs<T> out, const Attrs& /*attrs*/) {
    const Index features = in[1].shape()[0];
    const Index width = in[1].shape()[1];
    for (Index i = 0; i < out[0].size(); ++i) {
      const T* const x = in[0].data() + i / features * width;
      const T* const weight = in[1].data() + i % features * width;
      T sum = 0;
      for (Index k = 0; k < width; ++k) sum += x[k] * weight[k];
      out[0][i] = sum;
    }
  }

  /// For a magnitude of at most 448.
  GRADCHECK_HOST_DEVICE static double nearest_e4m3(double value) {
    const double step = std::ldexp(1.0, std::ilogb(std::fmax(std::abs(value), 0x1p-6)) - 3);
    return std::rint(value / step) * step;
  }

  /// As rows.
  template <class Machine>
  static const double* quantized(Machine& machine, const Runs& runs) {
    double* const rounded = machine.scratch(runs.count * runs.length);
    machine.for_each(runs.count, runs.length, [=] GRADCHECK_KERNEL(Index run) {
      const auto at = [&](Index k) {
        return runs.values[runs.are_columns ? k * runs.count + run : run * runs.length + k];
      };
      double largest = 0;
      for (Index k = 0; k < runs.length; ++k) largest = std::fmax(largest, std::abs(at(k)));
      const double scale = largest > 0 ? largest / 448 : 1;
      for (Index k = 0; k < runs.length; ++k)
        rounded[run * runs.length + k] = nearest_e4m3(at(k) / scale) * scale;
    });
    return rounded;
  }

  /// Of each run of `left` with each of `right`.
  template <class Machine>
  static void write_products(Machine& machine, const Runs& left, const Runs& right,
                             const TensorView& view) {
    const double* const a = quantized(machine, left);
    const double* const b = quantized(machine, right);
    double* const products = machine.write(view);
    machine.for_each(view.size(), right.length, [=] GRADCHECK_KERNEL(Index i) {
      products[i] = total_of(right.length, [&](Index k) {
        return a[i / right.count * right.length + k] * b[i % right.count * right.length + k];
      });
    });
  }

  template <class Machine>
  static void forward(Machine& machine, const ForwardCall& call) {
    const Index rows = call.input(0).shape().without_axis(-1).size();
    const Shape weight = call.input(1).shape();
    write_products(machine, {machine.read(call.input(0)), rows, weight[1], false},
                   {machine.read(call.input(1)), weight[0], weight[1], false}, call.output(0));
  }

  template <class Machine>
  static void backward(Machine& machine, const BackwardCall& call) {
    const Index rows = call.input(0).shape().without_axis(-1).size();
    const Shape weight = call.input(1).shape();
    const double* const upstream = machine.read(call.upstream(0));
    if (call.wants_gradient(0)) {
      write_products(machine, {upstream, rows, weight[0], false},
                     {machine.read(call.input(1)), weight[1], weight[0], true}, call.gradient(0));
    }
    if (call.wants_gradient(1)) {
      write_products(machine, {upstream, weight[0], rows, true},
                     {machine.read(call.input(0)), weight[1], rows, true}, call.gradient(1));
    }
  }
};

}  // namespace gradcheck::ops
