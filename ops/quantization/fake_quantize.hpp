// x / scale, rounded to an integer within limits, and times the scale again. The gradients are a
// straight-through estimator's, with a learned step size.
#pragma once

#include <cmath>

#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {

struct FakeQuantize : Elementwise<FakeQuantize, 2> {
  static Op declare(const Op& op) {
    return op.with_input("x")
        .with_input("scale", Domain::range(0.125, 0.25).with_bounds(0x1p-10, 16))
        .with_attr("quant_min", -8)
        .with_attr("quant_max", 7)
        .with_attr_choices("quant_min", {-8, -128, 0})
        .with_attr_choices("quant_max", {7, 127, 15})
        .with_fuzz_shapes(FuzzShapes::broadcast())
        .with_example({{7, 29}, {}})
        .with_example({{7, 29}, {7, 1}}, {{"quant_min", 0}, {"quant_max", 15}})
        .with_surrogate([](auto in, auto out, const Attrs& attrs, auto held) {
          surrogate(in, out, attrs, held);
        });
  }

  explicit FakeQuantize(const Attrs& attrs)
      : lowest(static_cast<double>(attrs.integer("quant_min"))),
        highest(static_cast<double>(attrs.integer("quant_max"))) {}

  /// With ties to even.
  GRADCHECK_HOST_DEVICE double level(double x, double scale) const {
    const double nearest = std::rint(x / scale);
    return nearest < lowest ? lowest : nearest > highest ? highest : nearest;
  }

  template <class T>
  GRADCHECK_HOST_DEVICE T definition(const T& x, const T& scale) const {
    return level(static_cast<double>(x), static_cast<double>(scale)) * scale;
  }

  GRADCHECK_HOST_DEVICE Slopes<2> slopes(double x, double scale) const {
    const double chosen = level(x, scale);
    if (chosen != std::rint(x / scale)) return {0, chosen};
    return {1, std::fma(chosen, scale, -x) / scale};
  }

  // The level and the error of the rounding are held.
  template <class T>
  static void surrogate(Inputs<T> in, Outputs<T> out, const Attrs& attrs, Inputs<T> held) {
    const FakeQuantize f(attrs);
    const std::vector<Index> x = broadcast_positions(in[0].shape(), out[0].shape());
    const std::vector<Index> scale = broadcast_positions(in[1].shape(), out[0].shape());
    for (Index i = 0; i < out[0].size(); ++i) {
      const auto held_x = static_cast<double>(held[0][x[i]]);
      const auto held_scale = static_cast<double>(held[1][scale[i]]);
      const double chosen = f.level(held_x, held_scale);
      const T& step = in[1][scale[i]];
      out[0][i] = chosen == std::rint(held_x / held_scale)
                      ? T(in[0][x[i]] + step * (chosen - held[0][x[i]] / held[1][scale[i]]))
                      : T(step * chosen);
    }
  }

  double lowest;
  double highest;
};

}  // namespace gradcheck::ops
