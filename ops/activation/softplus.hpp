// log(1 + exp(beta x)) / beta, with no threshold above which it turns into x.
#pragma once

#include "ops/support/elementwise.hpp"
#include "ops/support/special.hpp"

namespace gradcheck::ops {

struct Softplus : Elementwise<Softplus> {
  static Op declare(const Op& op) {
    return Elementwise::declare(op)
        .with_attr("beta", 1.0)
        .with_example({{7, 29}}, {{"beta", 2.5}})
        .with_shape_rule(shape_rule);
  }

  static std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& attrs) {
    if (attrs.number("beta") == 0) reject_attr("a beta other than 0", attrs, "beta");
    return in;
  }

  explicit Softplus(const Attrs& attrs) : beta(attrs.number("beta")) {}

  template <class T>
  GRADCHECK_HOST_DEVICE T definition(const T& x) const {
    const T scaled = beta * x;
    return (scaled > 0 ? x : T(0)) + math::log1p(math::exp(-math::abs(scaled))) / beta;
  }

  GRADCHECK_HOST_DEVICE double slope(double x) const { return logistic(beta * x); }
  double curvature(double x) const { return beta * logistic_slope(beta * x); }

  double beta;
};

}  // namespace gradcheck::ops
