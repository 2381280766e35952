// Puts the axes in the order of `axes`, or reverses them if none is named.
#pragma once

#include "ops/support/movement.hpp"

namespace gradcheck::ops {

struct Permute : AxisOrder<Permute> {
  static Op declare(const Op& op) {
    return op.with_input("x")
        .with_attr("axes", std::vector<Index>{})
        .with_shape_rule(shape_rule)
        .with_fuzz_shapes(fuzz_shapes)
        .with_example({{3, 5, 13}})
        .with_example({{3, 5, 13}}, {{"axes", "1,-1,0"}});
  }

  static Example fuzz_shapes(const FuzzDraw& draw) {
    const Shape shape = draw.shape("shape");
    const Random random(draw.integer("order", 0, 99));
    return {{shape}, {{"axes", random.permutation(shape.rank())}}};
  }

  static std::vector<Index> order(const Shape& x, const Attrs& attrs) {
    std::vector<Index> axes = attrs.integers("axes");
    if (named_axes(x, axes) != std::vector<bool>(x.rank(), true))
      reject_attr("each axis of " + to_string(x) + " once", attrs, "axes");
    for (Index& axis : axes) axis = x.resolve_axis(axis);
    while (std::ssize(axes) < x.rank()) axes.push_back(x.rank() - 1 - std::ssize(axes));
    return axes;
  }
};

}  // namespace gradcheck::ops
