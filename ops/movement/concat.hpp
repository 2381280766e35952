// Joins any number of inputs along an axis that they have.
#pragma once

#include "ops/support/movement.hpp"

namespace gradcheck::ops {

struct Concat : Joining<Concat> {
  static Op declare(const Op& op) {
    return op.with_attr("axis", 0)
        .with_shape_rule(shape_rule)
        .with_fuzz_shapes(fuzz_shapes)
        .with_example({{3, 29}, {4, 29}})
        .with_example({{3, 5, 7}, {3, 1, 7}, {3, 3, 7}}, {{"axis", -2}});
  }

  static Example fuzz_shapes(const FuzzDraw& draw) {
    const Shape first = draw.shape("shape", 1);
    const Index axis = draw.axis("axis", first);
    Example example{{first}, {{"axis", axis}}};
    for (Index i = 0; i < draw.integer("more inputs", 0, 3); ++i)
      example.shapes.push_back(
          with_extent(first, axis, draw.extent("length " + std::to_string(i))));
    return example;
  }

  static std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& attrs) {
    if (in.empty()) reject_shapes("at least one input", in);
    const Index axis = in[0].resolve_axis(attrs.integer("axis"));
    Index extent = 0;
    for (const Shape& shape : in) {
      if (shape.rank() != in[0].rank() || shape.without_axis(axis) != in[0].without_axis(axis))
        reject_shapes("shapes that differ only along axis " + std::to_string(axis), in);
      extent += shape[axis];
    }
    return {with_extent(in[0], axis, extent)};
  }
};

}  // namespace gradcheck::ops
