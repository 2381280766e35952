// Rotary position embedding of [..., length, width]. At position p, pair j turns by the angle
// (p + offset) * base^(-2j / width). It is elements j and j + width / 2, or if `interleaved`, 2j
// and 2j + 1.
#pragma once

#include "ops/support/machine.hpp"

namespace gradcheck::ops {

struct Rope {
  static Op declare(const Op& op) {
    return op.with_input("x")
        .with_attr("base", 10000.0)
        .with_attr("offset", 0)
        .with_attr("interleaved", false)
        .with_shape_rule(shape_rule)
        .with_fuzz_shapes(fuzz_shapes)
        .with_example({{3, 7, 10}})
        .with_example({{9, 22}}, {{"base", 100.0}, {"offset", 3}, {"interleaved", true}});
  }

  static Example fuzz_shapes(const FuzzDraw& draw) {
    const Shape head{draw.extent("length"), 2 * draw.extent("pairs")};
    return {{concatenated(draw.shape("batch", 0, 2), head)}};
  }

  static std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& attrs) {
    if (in[0].rank() < 2 || in[0][-1] % 2 != 0)
      reject_shapes("a shape [..., length, width] with an even width", in);
    if (!(attrs.number("base") > 0)) reject_attr("a positive base", attrs, "base");
    return in;
  }

  template <class T>
  static void reference(Inputs<T> in, Outputs<T> out, const Attrs& attrs) {
    const Index length = in[0].shape()[-2];
    const Index width = in[0].shape()[-1];
    const bool interleaved = attrs.flag("interleaved");
    const double offset = attrs.number("offset");
    std::vector<T> frequencies(width / 2);
    for (Index j = 0; j < width / 2; ++j)
      frequencies[j] = math::pow(T(attrs.number("base")), T(-2 * j) / T(width));
    for (Index p = 0; p < length; ++p) {
      for (Index j = 0; j < width / 2; ++j) {
        const T angle = (p + offset) * frequencies[j];
        const T cosine = math::cos(angle);
        const T sine = math::sin(angle);
        for (Index row = p * width; row < in[0].size(); row += length * width) {
          const Index a = row + (interleaved ? 2 * j : j);
          const Index b = a + (interleaved ? 1 : width / 2);
          out[0][a] = in[0][a] * cosine - in[0][b] * sine;
          out[0][b] = in[0][a] * sine + in[0][b] * cosine;
        }
      }
    }
  }

  /// `direction` is 1, or -1 for the inverse, which is also the transpose.
  template <class Machine>
  static void rotate(Machine& machine, const Attrs& attrs, const ConstTensorView& from,
                     const TensorView& to, double direction) {
    const Index length = from.shape()[-2];
    const Index pairs = from.shape()[-1] / 2;
    const double base = attrs.number("base");
    const double offset = attrs.number("offset");
    const bool interleaved = attrs.flag("interleaved");
    const double* const x = machine.read(from);
    double* const y = machine.write(to);
    machine.for_each(from.size() / 2, 8, [=] GRADCHECK_KERNEL(Index i) {
      const Index row = i / pairs;
      const Index j = i % pairs;
      const double angle = direction * (row % length + offset) * std::pow(base, -1.0 * j / pairs);
      const Index a = interleaved ? 2 * i : i + row * pairs;
      const Index b = a + (interleaved ? 1 : pairs);
      y[a] = x[a] * std::cos(angle) - x[b] * std::sin(angle);
      y[b] = x[a] * std::sin(angle) + x[b] * std::cos(angle);
    });
  }

  template <class Machine>
  static void forward(Machine& machine, const ForwardCall& call) {
    rotate(machine, call.attrs(), call.input(0), call.output(0), 1);
  }

  template <class Machine>
  static void backward(Machine& machine, const BackwardCall& call) {
    if (call.wants_gradient(0))
      rotate(machine, call.attrs(), call.upstream(0), call.gradient(0), -1);
  }
};

}  // namespace gradcheck::ops
