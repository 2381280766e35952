// The cross-correlation of [batch, channels, height, width] with each filter, plus its bias.
#pragma once

#include "ops/support/window.hpp"

namespace gradcheck::ops {

struct Conv2d {
  static Op declare(const Op& op) {
    return op.with_input("x")
        .with_input("weight")
        .with_input("bias")
        .with_attr("stride", std::vector<Index>{1})
        .with_attr("padding", std::vector<Index>{0})
        .with_attr("dilation", std::vector<Index>{1})
        .with_attr("groups", 1)
        .with_shape_rule(shape_rule)
        .with_fuzz_shapes(fuzz_shapes)
        .with_example({{2, 3, 5, 7}, {3, 3, 3, 3}, {3}})
        .with_example({{1, 4, 7, 5}, {6, 2, 3, 2}, {6}},
                      {{"stride", "2,1"}, {"padding", 1}, {"dilation", "1,2"}, {"groups", 2}});
  }

  static Example fuzz_shapes(const FuzzDraw& draw) {
    const Index groups = draw.integer("groups", 1, 3);
    const Index depth = draw.extent("depth", 0, 65);
    const Index filters = groups * draw.extent("filters", 0, 65);
    return {
        {{draw.extent("batch"), groups * depth, draw.extent("height", 1), draw.extent("width", 1)},
         {filters, depth, draw.integer("rows", 1, 3), draw.integer("columns", 1, 3)},
         {filters}},
        {{"groups", groups},
         {"stride", draw_pair(draw, "stride", 1, 3)},
         {"padding", draw_pair(draw, "padding", 0, 2)},
         {"dilation", draw_pair(draw, "dilation", 1, 2)}}};
  }

  static std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& attrs) {
    const Index groups = attrs.integer("groups");
    if (groups < 1) reject_attr("at least one group", attrs, "groups");
    if (in[0].rank() != 4 || in[1].rank() != 4 || in[0][1] % groups != 0 ||
        in[0][1] / groups != in[1][1] || in[1][0] % groups != 0 || in[1][2] * in[1][3] == 0 ||
        in[2] != Shape{in[1][0]})
      reject_shapes("shapes [n, groups * c, h, w], [groups * k, c, rows, columns] and [groups * k]",
                    in);
    return {
        with_extent(Window::of_convolution(in[0], in[1], attrs).output_shape(in[0]), 1, in[1][0])};
  }

  template <class T>
  static void reference(Inputs<T> in, Outputs<T> out, const Attrs& attrs) {
    const Window window = Window::of_convolution(in[0].shape(), in[1].shape(), attrs);
    const Index filters = in[1].shape()[0];
    const Index depth = in[1].shape()[1];
    for (Index plane = 0; plane < in[0].shape()[0] * filters; ++plane) {
      const Index filter = plane % filters;
      const Index group = filter / (filters / attrs.integer("groups"));
      T* const y = out[0].data() + plane * window.outputs();
      std::fill_n(y, window.outputs(), in[2][filter]);
      for (Index c = 0; c < depth; ++c) {
        const T* const x = &in[0](plane / filters, group * depth + c, 0, 0);
        const T* const weight = &in[1](filter, c, 0, 0);
        for (Index tap = 0; tap < window.taps(); ++tap)
          window.for_each_pair(
              tap, [&](Index input, Index output) { y[output] += weight[tap] * x[input]; });
      }
    }
  }

  struct Sizes : Window {
    explicit Sizes(const KernelCall& call)
        : Window(of_convolution(call.input(0).shape(), call.input(1).shape(), call.attrs())),
          batch(call.input(0).shape()[0]),
          channels(call.input(0).shape()[1]),
          filters(call.input(1).shape()[0]),
          depth(call.input(1).shape()[1]),
          filters_per_group(filters / call.attrs().integer("groups")) {}

    /// Where the first channel that a filter reads starts in x.
    GRADCHECK_HOST_DEVICE Index first_input(Index image, Index filter) const {
      return (image * channels + filter / filters_per_group * depth) * inputs();
    }

    Index batch;
    Index channels;
    Index filters;
    /// The channels of one group.
    Index depth;
    Index filters_per_group;
  };

  template <class Machine>
  static void forward(Machine& machine, const ForwardCall& call) {
    const Sizes s(call);
    const double* const x = machine.read(call.input(0));
    const double* const weight = machine.read(call.input(1));
    const double* const bias = machine.read(call.input(2));
    double* const y = machine.write(call.output(0));
    machine.for_each(call.output(0).size(), s.depth * s.taps(), [=] GRADCHECK_KERNEL(Index i) {
      const Index filter = i / s.outputs() % s.filters;
      const Index first = s.first_input(i / s.outputs() / s.filters, filter);
      double sum = bias[filter];
      s.for_each_input(i % s.outputs(), [&](Index tap, Index input) {
        for (Index c = 0; c < s.depth; ++c)
          sum +=
              weight[(filter * s.depth + c) * s.taps() + tap] * x[first + c * s.inputs() + input];
      });
      y[i] = sum;
    });
  }

  template <class Machine>
  static void backward(Machine& machine, const BackwardCall& call) {
    const Sizes s(call);
    const double* const upstream = machine.read(call.upstream(0));
    if (call.wants_gradient(0)) {
      const double* const weight = machine.read(call.input(1));
      double* const dx = machine.write(call.gradient(0));
      machine.for_each(call.input(0).size(), s.filters_per_group * s.taps(),
                       [=] GRADCHECK_KERNEL(Index i) {
                         const Index image = i / s.inputs() / s.channels;
                         const Index channel = i / s.inputs() % s.channels;
                         const Index first = channel / s.depth * s.filters_per_group;
                         const Index c = channel % s.depth;
                         double sum = 0;
                         s.for_each_output(i % s.inputs(), [&](Index tap, Index output) {
                           for (Index f = first; f < first + s.filters_per_group; ++f)
                             sum += weight[(f * s.depth + c) * s.taps() + tap] *
                                    upstream[(image * s.filters + f) * s.outputs() + output];
                         });
                         dx[i] = sum;
                       });
    }
    if (call.wants_gradient(1)) {
      const double* const x = machine.read(call.input(0));
      double* const dweight = machine.write(call.gradient(1));
      machine.for_each(call.input(1).size(), s.batch * s.outputs(), [=] GRADCHECK_KERNEL(Index i) {
        const Index filter = i / s.taps() / s.depth;
        Total total;
        for (Index image = 0; image < s.batch; ++image) {
          const double* const plane =
              x + s.first_input(image, filter) + i / s.taps() % s.depth * s.inputs();
          const double* const g = upstream + (image * s.filters + filter) * s.outputs();
          s.for_each_pair(i % s.taps(),
                          [&](Index input, Index output) { total.add(plane[input] * g[output]); });
        }
        dweight[i] = total.value();
      });
    }
    if (call.wants_gradient(2)) {
      const TensorView dbias = call.gradient(2);
      write_sums(machine, upstream, call.upstream(0).shape(),
                 {dbias.raw(), dbias.dtype(), dbias.device(), Shape{s.filters, 1, 1}});
    }
  }
};

}  // namespace gradcheck::ops
