// Swaps two axes.
#pragma once

#include <numeric>

#include "ops/support/movement.hpp"

namespace gradcheck::ops {

struct Transpose : AxisOrder<Transpose> {
  static Op declare(const Op& op) {
    return op.with_input("x")
        .with_attr("axis0", -2)
        .with_attr("axis1", -1)
        .with_shape_rule(shape_rule)
        .with_fuzz_shapes(fuzz_shapes)
        .with_example({{7, 29}})
        .with_example({{3, 5, 13}}, {{"axis0", 0}, {"axis1", 2}});
  }

  static Example fuzz_shapes(const FuzzDraw& draw) {
    const Shape shape = draw.shape("shape", 1);
    return {{shape}, {{"axis0", draw.axis("axis0", shape)}, {"axis1", draw.axis("axis1", shape)}}};
  }

  static std::vector<Index> order(const Shape& x, const Attrs& attrs) {
    std::vector<Index> axes(x.rank());
    std::iota(axes.begin(), axes.end(), 0);
    const int first = x.resolve_axis(attrs.integer("axis0"));
    const int second = x.resolve_axis(attrs.integer("axis1"));
    std::swap(axes[first], axes[second]);
    return axes;
  }
};

}  // namespace gradcheck::ops
