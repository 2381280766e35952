// Normalises each channel of [batch, channels, ...] by the batch's own statistics, as in training,
// then scales by the weight and adds the bias.
#pragma once

#include "ops/support/groupwise.hpp"

namespace gradcheck::ops {

struct BatchNorm {
  static Op declare(const Op& op) {
    const auto channels = [](const std::vector<Shape>& in, const Attrs& /*attrs*/) {
      return in[1];
    };
    return op.with_input("x")
        .with_input("weight", Domain::normal(1, 0.25))
        .with_input("bias", Domain::normal(0, 0.25))
        .with_attr("eps", 1e-5)
        .with_shape_rule(shape_rule)
        .with_fuzz_shapes(fuzz_shapes)
        .with_saved("mean", channels)
        .with_saved("rstd", channels)
        .with_example({{3, 5, 3, 5}, {5}, {5}})
        .with_example({{29, 7}, {7}, {7}}, {{"eps", 0.1}});
  }

  static Example fuzz_shapes(const FuzzDraw& draw) {
    const Shape channels{draw.extent("channels")};
    const Shape x = concatenated({draw.extent("batch"), channels[0]}, draw.shape("image", 0, 2));
    return {{x, channels, channels}};
  }

  static std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& attrs) {
    if (in[0].rank() < 2 || in[1] != Shape{in[0][1]} || in[2] != in[1])
      reject_shapes("shapes [batch, channels, ...], [channels] and [channels]", in);
    if (!(attrs.number("eps") >= 0)) reject_attr("an eps of at least 0", attrs, "eps");
    return {in[0]};
  }

  /// The shape of one value per channel, which broadcasts to x.
  static Shape per_channel(const Shape& x) {
    return with_extent(Shape(std::vector<Index>(x.rank(), 1)), 1, x[1]);
  }

  template <class T>
  static void reference(Inputs<T> in, Outputs<T> out, const Attrs& attrs) {
    const Index channels = in[1].size();
    const std::vector<Index> of = broadcast_positions(per_channel(in[0].shape()), in[0].shape());
    const Index count = std::max<Index>(in[0].size() / std::max<Index>(channels, 1), 1);
    std::vector<T> mean(channels);
    std::vector<T> rstd(channels);
    for (Index i = 0; i < in[0].size(); ++i) mean[of[i]] += in[0][i];
    for (T& sum : mean) sum /= count;
    for (Index i = 0; i < in[0].size(); ++i)
      rstd[of[i]] += (in[0][i] - mean[of[i]]) * (in[0][i] - mean[of[i]]);
    for (T& squares : rstd) squares = 1 / math::sqrt(squares / count + attrs.number("eps"));
    for (Index i = 0; i < in[0].size(); ++i)
      out[0][i] = (in[0][i] - mean[of[i]]) * rstd[of[i]] * in[1][of[i]] + in[2][of[i]];
    std::copy(mean.begin(), mean.end(), out.saved("mean").begin());
    std::copy(rstd.begin(), rstd.end(), out.saved("rstd").begin());
  }

  struct Channel {
    GRADCHECK_HOST_DEVICE Channel(Values values, double eps) : x(values) {
      const Index count = std::max<Index>(x.length, 1);
      mean = total_of(x.length, [&](Index k) { return x[k]; }) / count;
      const double squares =
          total_of(x.length, [&](Index k) { return (x[k] - mean) * (x[k] - mean); });
      rstd = 1 / std::sqrt(squares / count + eps);
    }

    GRADCHECK_HOST_DEVICE double unit(Index k) const { return (x[k] - mean) * rstd; }

    Values x;
    double mean;
    double rstd;
  };

  template <class Machine>
  static void forward(Machine& machine, const ForwardCall& call) {
    const Groups groups = Groups::of(call.input(0).shape(), per_channel(call.input(0).shape()));
    const double eps = call.attrs().number("eps");
    const double* const x = machine.read(call.input(0));
    const double* const weight = machine.read(call.input(1));
    const double* const bias = machine.read(call.input(2));
    double* const y = machine.write(call.output(0));
    double* const mean = machine.write(call.saved("mean"));
    double* const rstd = machine.write(call.saved("rstd"));
    machine.for_each(groups.count, groups.length, [=] GRADCHECK_KERNEL(Index c) {
      const Channel channel(groups.in(x, c), eps);
      const Results results = groups.in(y, c);
      for (Index k = 0; k < groups.length; ++k) results[k] = channel.unit(k) * weight[c] + bias[c];
      mean[c] = channel.mean;
      rstd[c] = channel.rstd;
    });
  }

  /// The saved values are for kernels that borrow the reference. This one recomputes them in f64.
  template <class Machine>
  static void backward(Machine& machine, const BackwardCall& call) {
    const Groups groups = Groups::of(call.input(0).shape(), per_channel(call.input(0).shape()));
    const double eps = call.attrs().number("eps");
    const double* const x = machine.read(call.input(0));
    const double* const weight = machine.read(call.input(1));
    const double* const upstream = machine.read(call.upstream(0));
    double* const dx = write_gradient(machine, call, 0);
    double* const dweight = write_gradient(machine, call, 1);
    double* const dbias = write_gradient(machine, call, 2);
    machine.for_each(groups.count, groups.length, [=] GRADCHECK_KERNEL(Index c) {
      const Channel channel(groups.in(x, c), eps);
      const Values g = groups.in(upstream, c);
      const Results results = groups.in(dx, c);
      dbias[c] = total_of(g.length, [&](Index k) { return g[k]; });
      dweight[c] = total_of(g.length, [&](Index k) { return g[k] * channel.unit(k); });
      for (Index k = 0; k < g.length; ++k)
        results[k] = weight[c] * channel.rstd *
                     (g[k] - (dbias[c] + channel.unit(k) * dweight[c]) / g.length);
    });
  }
};

}  // namespace gradcheck::ops
