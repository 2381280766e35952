// Adds an axis of extent 1, which is the output's `axis`.
#pragma once

#include "ops/support/movement.hpp"

namespace gradcheck::ops {

struct Unsqueeze : Movement<Unsqueeze> {
  static Op declare(const Op& op) {
    return op.with_input("x")
        .with_attr("axis", 0)
        .with_shape_rule(shape_rule)
        .with_fuzz_shapes(FuzzShapes::reduction())
        .with_example({{7, 29}})
        .with_example({{3, 5, 13}}, {{"axis", -2}});
  }

  static std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& attrs) {
    return {with_new_axis(in[0], attrs, 1)};
  }
};

}  // namespace gradcheck::ops
