// Ops that only move elements. F derives from Movement, and has `move(call, input, y)`, which
// says where in the output, of shape y, that input goes. The rest of it is `fill(attrs)`.
#pragma once

#include "ops/support/machine.hpp"

namespace gradcheck::ops {

/// The elements at start + coordinates * strides.
struct Placement {
  Index start;
  std::vector<Index> strides;
};

/// Copies a block of this shape from an input to the output.
struct Move {
  Shape block;
  Placement from;
  Placement to;
};

template <class F>
struct Movement {
  static double fill(const Attrs& /*attrs*/) { return 0; }

  /// By default elements keep their row-major order.
  static Move move(const KernelCall& /*call*/, int /*input*/, const Shape& y) {
    return {{y.size()}, {0, {1}}, {0, {1}}};
  }

  template <class T>
  static void reference(Inputs<T> in, Outputs<T> out, const Attrs& /*attrs*/) {
    std::copy(in[0].begin(), in[0].end(), out[0].begin());
  }

  template <class Machine>
  static void carry(Machine& machine, const Move& move, const double* from, double* to) {
    const Strided source(move.block.extents(), move.from.strides);
    const Strided target(move.block.extents(), move.to.strides);
    const Index from_start = move.from.start;
    const Index to_start = move.to.start;
    machine.for_each(move.block.size(), 1, [=] GRADCHECK_KERNEL(Index i) {
      to[to_start + target(i)] = from[from_start + source(i)];
    });
  }

  template <class Machine>
  static void forward(Machine& machine, const ForwardCall& call) {
    const TensorView output = call.output(0);
    double* const y = write_filled(machine, output, F::fill(call.attrs()));
    for (int k = 0; k < call.input_count(); ++k)
      carry(machine, F::move(call, k, output.shape()), machine.read(call.input(k)), y);
  }

  template <class Machine>
  static void backward(Machine& machine, const BackwardCall& call) {
    const double* const upstream = machine.read(call.upstream(0));
    for (int k = 0; k < call.input_count(); ++k) {
      if (!call.wants_gradient(k)) continue;
      Move back = F::move(call, k, call.upstream(0).shape());
      std::swap(back.from, back.to);
      carry(machine, back, upstream, write_filled(machine, call.gradient(k), 0));
    }
  }

  template <class Machine>
  static void jvp(Machine& machine, const JvpCall& call) {
    const TensorView output = call.output_tangent(0);
    double* const change = write_filled(machine, output, 0);
    for (int k = 0; k < call.input_count(); ++k) {
      if (call.has_tangent(k))
        carry(machine, F::move(call, k, output.shape()), machine.read(call.tangent(k)), change);
    }
  }

  template <class Machine>
  static void double_backward(Machine& machine, const DoubleBackwardCall& call) {
    const TensorView output = call.upstream_gradient(0);
    double* const change = write_filled(machine, output, 0);
    for (int k = 0; k < call.input_count(); ++k) {
      if (!call.wants_gradient(k)) continue;
      carry(machine, F::move(call, k, output.shape()), machine.read(call.cotangent(k)), change);
      write_filled(machine, call.gradient(k), 0);
    }
  }
};

/// F has `order(x, attrs)`: for each axis of the output, the input's axis.
template <class F>
struct AxisOrder : Movement<F> {
  static std::vector<Index> reordered(const std::vector<Index>& values, const Shape& x,
                                      const Attrs& attrs) {
    std::vector<Index> result = F::order(x, attrs);
    for (Index& axis : result) axis = values[axis];
    return result;
  }

  static std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& attrs) {
    return {Shape(reordered(in[0].extents(), in[0], attrs))};
  }

  template <class T>
  static void reference(Inputs<T> in, Outputs<T> out, const Attrs& attrs) {
    const std::vector<Index> order = F::order(in[0].shape(), attrs);
    const std::vector<Index> strides = out[0].shape().strides();
    for_each_coordinate(in[0].shape(), [&](Index i, const std::vector<Index>& at) {
      Index position = 0;
      for (std::size_t axis = 0; axis < order.size(); ++axis)
        position += at[order[axis]] * strides[axis];
      out[0][position] = in[0][i];
    });
  }

  static Move move(const KernelCall& call, int /*input*/, const Shape& y) {
    const Shape x = call.input(0).shape();
    return {y, {0, reordered(x.strides(), x, call.attrs())}, {0, y.strides()}};
  }
};

/// Joins any number of inputs along the output's `axis`.
template <class F>
struct Joining : Movement<F> {
  /// The number of places before that axis, each of which gets a run of every input in turn.
  static Index rows_of(const Shape& y, const Attrs& attrs) {
    return std::max<Index>(sub_shape(y, 0, y.resolve_axis(attrs.integer("axis"))).size(), 1);
  }

  template <class T>
  static void reference(Inputs<T> in, Outputs<T> out, const Attrs& attrs) {
    const Index rows = rows_of(out[0].shape(), attrs);
    T* next = out[0].data();
    for (Index row = 0; row < rows; ++row) {
      for (Index k = 0; k < in.size(); ++k)
        next = std::copy_n(in[k].data() + row * (in[k].size() / rows), in[k].size() / rows, next);
    }
  }

  static Move move(const KernelCall& call, int input, const Shape& y) {
    const Index rows = rows_of(y, call.attrs());
    const Index run = call.input(input).size() / rows;
    Index start = 0;
    for (int k = 0; k < input; ++k) start += call.input(k).size() / rows;
    return {{rows, run}, {0, {run, 1}}, {start, {y.size() / rows, 1}}};
  }
};

}  // namespace gradcheck::ops
