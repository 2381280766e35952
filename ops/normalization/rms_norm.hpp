// Divides the trailing axes that the weight spans by their root mean square, then scales by it.
#pragma once

#include "ops/support/machine.hpp"

namespace gradcheck::ops {

struct RmsNorm {
  static Op declare(const Op& op) {
    return op.with_input("x")
        .with_input("weight", Domain::normal(1, 0.25))
        .with_attr("eps", 1e-5)
        .with_shape_rule(normalization_shape_rule)
        .with_fuzz_shapes(normalized_shapes)
        .with_saved("rstd", statistics_shape)
        .with_example({{7, 29}, {29}})
        .with_example({{2, 3, 5, 7}, {5, 7}}, {{"eps", 0.1}});
  }

  template <class T>
  static void reference(Inputs<T> in, Outputs<T> out, const Attrs& attrs) {
    const Index width = in[1].size();
    const double eps = attrs.number("eps");
    const Array<T> rstd = out.saved("rstd");
    for (Index row = 0; row < rstd.size(); ++row) {
      const T* const x = in[0].data() + row * width;
      T squares = 0;
      for (Index k = 0; k < width; ++k) squares += x[k] * x[k];
      rstd[row] = 1 / math::sqrt(squares / std::max<Index>(width, 1) + eps);
      for (Index k = 0; k < width; ++k) out[0][row * width + k] = x[k] * rstd[row] * in[1][k];
    }
  }

  GRADCHECK_HOST_DEVICE static double rstd_of(const double* x, Index width, double eps) {
    return 1 / std::sqrt(total_of(width, [&](Index k) { return x[k] * x[k]; }) /
                             std::max<Index>(width, 1) +
                         eps);
  }

  template <class Machine>
  static void forward(Machine& machine, const ForwardCall& call) {
    const Index width = call.input(1).size();
    const double eps = call.attrs().number("eps");
    const double* const x = machine.read(call.input(0));
    const double* const weight = machine.read(call.input(1));
    double* const y = machine.write(call.output(0));
    double* const rstd = machine.write(call.saved("rstd"));
    machine.for_each(call.saved("rstd").size(), width, [=] GRADCHECK_KERNEL(Index row) {
      rstd[row] = rstd_of(x + row * width, width, eps);
      for (Index k = 0; k < width; ++k)
        y[row * width + k] = x[row * width + k] * rstd[row] * weight[k];
    });
  }

  /// The saved rstd is for kernels that borrow the reference. This one recomputes it in f64.
  template <class Machine>
  static void backward(Machine& machine, const BackwardCall& call) {
    const Shape shape = call.input(0).shape();
    const Index width = call.input(1).size();
    const double eps = call.attrs().number("eps");
    const double* const x = machine.read(call.input(0));
    const double* const weight = machine.read(call.input(1));
    const double* const upstream = machine.read(call.upstream(0));
    double* const dx = write_gradient(machine, call, 0);
    double* const terms = machine.scratch(shape.size());
    machine.for_each(call.saved("rstd").size(), width, [=] GRADCHECK_KERNEL(Index row) {
      const Index first = row * width;
      const double rstd = rstd_of(x + first, width, eps);
      for (Index i = first; i < first + width; ++i) terms[i] = upstream[i] * x[i] * rstd;
      const double projection =
          total_of(width, [&](Index k) { return terms[first + k] * weight[k]; });
      for (Index i = first; i < first + width; ++i)
        dx[i] = rstd * (upstream[i] * weight[i - first] - x[i] * rstd * projection / width);
    });
    if (call.wants_gradient(1)) write_sums(machine, terms, shape, call.gradient(1));
  }
};

}  // namespace gradcheck::ops
