// Joins any number of inputs of one shape along a new axis.
#pragma once

#include <algorithm>

#include "ops/support/movement.hpp"

namespace gradcheck::ops {

struct Stack : Joining<Stack> {
  static Op declare(const Op& op) {
    return op.with_attr("axis", 0)
        .with_shape_rule(shape_rule)
        .with_fuzz_shapes(fuzz_shapes)
        .with_example({{7, 15}, {7, 15}})
        .with_example({{5, 13}, {5, 13}, {5, 13}}, {{"axis", -1}});
  }

  static Example fuzz_shapes(const FuzzDraw& draw) {
    const Shape shape = draw.shape("shape", 0, 3);
    return {std::vector(draw.integer("inputs", 1, 4), shape),
            {{"axis", draw.integer("axis", -shape.rank() - 1, shape.rank())}}};
  }

  static std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& attrs) {
    if (in.empty() || std::count(in.begin(), in.end(), in[0]) != std::ssize(in))
      reject_shapes("inputs of one shape", in);
    return {with_new_axis(in[0], attrs, std::ssize(in))};
  }
};

}  // namespace gradcheck::ops
