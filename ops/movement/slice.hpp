// x[start:end:step] along an axis, by Python's rules, with a positive step.
#pragma once

#include <algorithm>

#include "ops/support/movement.hpp"

namespace gradcheck::ops {

struct Slice : Movement<Slice> {
  static Op declare(const Op& op) {
    return op.with_input("x")
        .with_attr("axis", 0)
        .with_attr("start", 0)
        .with_attr("end", std::numeric_limits<Index>::max())
        .with_attr("step", 1)
        .with_shape_rule(shape_rule)
        .with_fuzz_shapes(fuzz_shapes)
        .with_example({{7, 29}}, {{"start", 1}})
        .with_example({{3, 13, 5}}, {{"axis", 1}, {"start", -12}, {"end", -1}, {"step", 2}});
  }

  /// The attribute "start" or "end", inside the axis.
  static Index bound(const Shape& x, const Attrs& attrs, std::string_view name) {
    const Index extent = x[attrs.integer("axis")];
    const Index given = attrs.integer(name);
    return std::clamp<Index>(given < 0 ? given + extent : given, 0, extent);
  }

  static Example fuzz_shapes(const FuzzDraw& draw) {
    const Shape shape = draw.shape("shape", 1);
    const Index axis = draw.axis("axis", shape);
    const Index reach = shape[axis] + 1;
    Attrs attrs{{"axis", axis},
                {"start", draw.integer("start", -reach, reach)},
                {"step", draw.integer("step", 1, 3)}};
    if (draw.flag("ends")) attrs.set("end", draw.integer("end", -reach, reach));
    return {{shape}, attrs};
  }

  static std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& attrs) {
    const Index step = attrs.integer("step");
    if (step < 1) reject_attr("a positive step", attrs, "step");
    const Index span = bound(in[0], attrs, "end") - bound(in[0], attrs, "start");
    return {with_extent(in[0], attrs.integer("axis"), span > 0 ? (span - 1) / step + 1 : 0)};
  }

  template <class T>
  static void reference(Inputs<T> in, Outputs<T> out, const Attrs& attrs) {
    const int axis = in[0].shape().resolve_axis(attrs.integer("axis"));
    const Index start = bound(in[0].shape(), attrs, "start");
    const Index step = attrs.integer("step");
    const std::vector<Index> strides = in[0].shape().strides();
    for_each_coordinate(out[0].shape(), [&](Index i, std::vector<Index>& at) {
      at[axis] = start + at[axis] * step;
      out[0][i] = in[0][position_of(at, strides)];
    });
  }

  static Move move(const KernelCall& call, int /*input*/, const Shape& y) {
    const Shape x = call.input(0).shape();
    const int axis = x.resolve_axis(call.attrs().integer("axis"));
    Placement from{bound(x, call.attrs(), "start") * x.strides()[axis], x.strides()};
    if (y[axis] > 1) from.strides[axis] *= call.attrs().integer("step");
    return {y, from, {0, y.strides()}};
  }
};

}  // namespace gradcheck::ops
