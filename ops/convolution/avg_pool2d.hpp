// The mean of each window. Padding counts as zeros if `count_include_pad`. What overhangs the
// padding under `ceil_mode` never counts.
#pragma once

#include "ops/support/window.hpp"

namespace gradcheck::ops {

struct AvgPool2d {
  static Op declare(const Op& op) {
    return with_pooling_window(op)
        .with_attr("count_include_pad", true)
        .with_example(
            {{3, 8, 7}},
            {{"kernel_size", "3,2"}, {"stride", 2}, {"padding", "1,0"}, {"ceil_mode", true}})
        .with_example(
            {{3, 7, 9}},
            {{"kernel_size", 3}, {"stride", "1,2"}, {"padding", 1}, {"count_include_pad", false}});
  }

  template <class T>
  static void reference(Inputs<T> in, Outputs<T> out, const Attrs& attrs) {
    const Window window = Window::of_pooling(in[0].shape(), attrs);
    const bool with_padding = attrs.flag("count_include_pad");
    const auto counted = [&](const Slide& slide, Index output) {
      Index count = 0;
      for (Index tap = 0; tap < slide.taps; ++tap) {
        const Index at = slide.place(output, tap);
        count += (with_padding ? at < slide.inputs + slide.padding : slide.holds(at)) ? 1 : 0;
      }
      return count;
    };
    for (Index plane = 0; plane < in[0].size() / window.inputs(); ++plane) {
      const T* const x = in[0].data() + plane * window.inputs();
      T* y = out[0].data() + plane * window.outputs();
      for (Index tap = 0; tap < window.taps(); ++tap)
        window.for_each_pair(tap, [&](Index input, Index output) { y[output] += x[input]; });
      for (Index r = 0; r < window.down.outputs; ++r) {
        for (Index c = 0; c < window.across.outputs; ++c)
          *y++ /= counted(window.down, r) * counted(window.across, c);
      }
    }
  }

  struct Means : Window {
    explicit Means(const KernelCall& call)
        : Window(of_pooling(call.input(0).shape(), call.attrs())),
          with_padding(call.attrs().flag("count_include_pad")) {}

    GRADCHECK_HOST_DEVICE Index extent(const Slide& slide, Index output) const {
      const Index margin = with_padding ? slide.padding : 0;
      const Index first = slide.place(output, 0);
      return std::min(first + slide.taps, slide.inputs + margin) - std::max(first, -margin);
    }

    GRADCHECK_HOST_DEVICE Index divisor(Index output) const {
      return extent(down, output / across.outputs) * extent(across, output % across.outputs);
    }

    bool with_padding;
  };

  template <class Machine>
  static void forward(Machine& machine, const ForwardCall& call) {
    const Means window(call);
    const double* const x = machine.read(call.input(0));
    double* const y = machine.write(call.output(0));
    machine.for_each(call.output(0).size(), window.taps(), [=] GRADCHECK_KERNEL(Index i) {
      const Index plane = i / window.outputs() * window.inputs();
      Total total;
      window.for_each_input(i % window.outputs(),
                            [&](Index /*tap*/, Index input) { total.add(x[plane + input]); });
      y[i] = total.value() / window.divisor(i % window.outputs());
    });
  }

  template <class Machine>
  static void backward(Machine& machine, const BackwardCall& call) {
    if (!call.wants_gradient(0)) return;
    const Means window(call);
    const double* const upstream = machine.read(call.upstream(0));
    double* const dx = machine.write(call.gradient(0));
    machine.for_each(call.input(0).size(), window.taps(), [=] GRADCHECK_KERNEL(Index i) {
      const Index plane = i / window.inputs() * window.outputs();
      dx[i] = 0;
      window.for_each_output(i % window.inputs(), [&](Index /*tap*/, Index output) {
        dx[i] += upstream[plane + output] / window.divisor(output);
      });
    });
  }
};

}  // namespace gradcheck::ops
