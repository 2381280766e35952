// Drops those of `axes` that have extent 1, or all such axes if none is named.
#pragma once

#include "ops/support/movement.hpp"

namespace gradcheck::ops {

struct Squeeze : Movement<Squeeze> {
  static Op declare(const Op& op) {
    return op.with_input("x")
        .with_attr("axes", std::vector<Index>{})
        .with_shape_rule(shape_rule)
        .with_fuzz_shapes(FuzzShapes::reduction())
        .with_example({{7, 1, 29, 1}})
        .with_example({{1, 7, 1, 29}}, {{"axes", -2}});
  }

  static std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& attrs) {
    const std::vector<bool> named = named_axes(in[0], attrs.integers("axes"));
    std::vector<Index> extents;
    for (int axis = 0; axis < in[0].rank(); ++axis) {
      if (!named[axis] || in[0][axis] != 1) extents.push_back(in[0][axis]);
    }
    return {Shape(extents)};
  }
};

}  // namespace gradcheck::ops
