// The largest element of each window. A NaN wins, and the first of a tie takes the gradient.
#pragma once

#include "ops/support/window.hpp"

namespace gradcheck::ops {

struct MaxPool2d {
  static Op declare(const Op& op) {
    return with_pooling_window(op)
        .with_attr("dilation", std::vector<Index>{1})
        .with_example({{3, 8, 7}}, {{"kernel_size", "3,2"},
                                    {"stride", 2},
                                    {"padding", 1},
                                    {"dilation", "1,2"},
                                    {"ceil_mode", true}});
  }

  template <class T>
  static void reference(Inputs<T> in, Outputs<T> out, const Attrs& attrs) {
    const Window window = Window::of_pooling(in[0].shape(), attrs);
    std::fill(out[0].begin(), out[0].end(), T(-kInfinity));
    for (Index plane = 0; plane < in[0].size() / window.inputs(); ++plane) {
      const T* const x = in[0].data() + plane * window.inputs();
      T* const y = out[0].data() + plane * window.outputs();
      for (Index tap = 0; tap < window.taps(); ++tap) {
        window.for_each_pair(tap, [&](Index input, Index output) {
          if (x[input] > y[output] || math::isnan(x[input])) y[output] = x[input];
        });
      }
    }
  }

  /// The position in x of output i, or -1 if its window is all padding.
  GRADCHECK_HOST_DEVICE static Index winner(const Window& window, const double* x, Index i) {
    const Index plane = i / window.outputs() * window.inputs();
    Index best = -1;
    window.for_each_input(i % window.outputs(), [&](Index /*tap*/, Index input) {
      if (best < 0 || x[plane + input] > x[best] || std::isnan(x[plane + input]))
        best = plane + input;
    });
    return best;
  }

  template <class Machine>
  static void forward(Machine& machine, const ForwardCall& call) {
    const Window window = Window::of_pooling(call.input(0).shape(), call.attrs());
    const double* const x = machine.read(call.input(0));
    double* const y = machine.write(call.output(0));
    machine.for_each(call.output(0).size(), window.taps(), [=] GRADCHECK_KERNEL(Index i) {
      const Index best = winner(window, x, i);
      y[i] = best < 0 ? -kInfinity : x[best];
    });
  }

  template <class Machine>
  static void backward(Machine& machine, const BackwardCall& call) {
    if (!call.wants_gradient(0)) return;
    const Window window = Window::of_pooling(call.input(0).shape(), call.attrs());
    const double* const x = machine.read(call.input(0));
    const double* const upstream = machine.read(call.upstream(0));
    double* const winners = machine.scratch(call.upstream(0).size());
    double* const dx = machine.write(call.gradient(0));
    machine.for_each(call.upstream(0).size(), window.taps(),
                     [=] GRADCHECK_KERNEL(Index i) { winners[i] = winner(window, x, i); });
    machine.for_each(call.input(0).size(), window.taps(), [=] GRADCHECK_KERNEL(Index i) {
      const Index plane = i / window.inputs() * window.outputs();
      dx[i] = 0;
      window.for_each_output(i % window.inputs(), [&](Index /*tap*/, Index output) {
        if (winners[plane + output] == i) dx[i] += upstream[plane + output];
      });
    });
  }
};

}  // namespace gradcheck::ops
