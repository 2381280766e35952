// x, raised to the constant `min` and then lowered to the constant `max`.
#pragma once

#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {

struct Clamp : Elementwise<Clamp> {
  static Op declare(const Op& op) {
    return Elementwise::declare(op)
        .with_attr("min", -1.0)
        .with_attr("max", 1.0)
        .with_attr_choices("min", {-1.0, 0.0, 1.0})
        .with_attr_choices("max", {1.0, 0.75, 0.0})
        .with_example({{7, 29}}, {{"min", 0.0}, {"max", 0.75}});
  }

  explicit Clamp(const Attrs& attrs) : lower(attrs.number("min")), upper(attrs.number("max")) {}

  template <class T>
  GRADCHECK_HOST_DEVICE T definition(const T& x) const {
    const T raised = x < lower ? T(lower) : x;
    return raised > upper ? T(upper) : raised;
  }

  /// Equal bounds make the op a constant, even where x equals them.
  GRADCHECK_HOST_DEVICE double slope(double x) const {
    return lower < upper && lower <= x && x <= upper ? 1 : 0;
  }

  double lower;
  double upper;
};

}  // namespace gradcheck::ops
