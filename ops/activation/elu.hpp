// x above 0, and `alpha` times exp(x) - 1 elsewhere.
#pragma once

#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {

struct Elu : Elementwise<Elu> {
  static Op declare(const Op& op) {
    return Elementwise::declare(op)
        .with_attr("alpha", 1.0)
        .with_example({{7, 29}}, {{"alpha", 0.3}});
  }

  explicit Elu(const Attrs& attrs) : alpha(attrs.number("alpha")) {}

  template <class T>
  GRADCHECK_HOST_DEVICE T definition(const T& x) const {
    return x > 0 ? x : alpha * math::expm1(x);
  }

  GRADCHECK_HOST_DEVICE double slope(double x) const { return x > 0 ? 1 : alpha * std::exp(x); }
  double curvature(double x) const { return x > 0 ? 0 : alpha * std::exp(x); }

  double alpha;
};

}  // namespace gradcheck::ops
