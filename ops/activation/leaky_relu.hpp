// x above 0, and `negative_slope` times x elsewhere.
#pragma once

#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {

struct LeakyRelu : Elementwise<LeakyRelu> {
  static Op declare(const Op& op) {
    return Elementwise::declare(op)
        .with_attr("negative_slope", 0.01)
        .with_example({{7, 29}}, {{"negative_slope", 0.3}});
  }

  explicit LeakyRelu(const Attrs& attrs) : negative_slope(attrs.number("negative_slope")) {}

  template <class T>
  GRADCHECK_HOST_DEVICE T definition(const T& x) const {
    return x > 0 ? x : x * negative_slope;
  }

  GRADCHECK_HOST_DEVICE double slope(double x) const { return x > 0 ? 1 : negative_slope; }

  double negative_slope;
};

}  // namespace gradcheck::ops
