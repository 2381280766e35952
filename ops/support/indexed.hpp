// What gather and scatter_add share. Input 0 is x, and input 1 holds indices along its `axis`.
#pragma once

#include "ops/support/machine.hpp"

namespace gradcheck::ops {

inline Op with_indexed_inputs(const Op& op) {
  const Domain indices = Domain::custom([](const Draw& draw) {
    const Index extent = draw.input_shapes[0][draw.attrs.integer("axis")];
    std::vector<double> values(draw.shape.size());
    for (Index i = 0; i < draw.shape.size(); ++i) values[i] = draw.random.below(extent, i);
    return values;
  });
  const auto fuzz_shapes = [](const FuzzDraw& draw) {
    const Shape x = draw.shape("shape", 1);
    const Index axis = draw.axis("axis", x);
    const Shape part = draw.flag("is partial") ? with_extent(x, -1, (x[-1] + 1) / 2) : x;
    Example example{std::vector(draw.operation().input_names().size(),
                                with_extent(part, axis, draw.extent("indices"))),
                    {{"axis", axis}}};
    example.shapes[0] = x;
    return example;
  };
  return op.with_input("x")
      .with_input("indices", indices, DType::I64)
      .with_attr("axis", 0)
      .with_fuzz_shapes(fuzz_shapes);
}

inline void require_indices_fit(const std::vector<Shape>& in, const Attrs& attrs) {
  const int along = in[0].resolve_axis(attrs.integer("axis"));
  bool fits = in[0].rank() == in[1].rank() && (in[0][along] > 0 || in[1].size() == 0);
  for (int axis = 0; fits && axis < in[0].rank(); ++axis)
    fits = axis == along || in[1][axis] <= in[0][axis];
  if (!fits)
    reject_shapes(
        "indices of x's rank, no longer than x except along axis " + std::to_string(along), in);
}

/// For references: calls `visit(position in the indices, position in x)`.
template <class T, class Visit>
void for_each_indexed(Inputs<T> in, const Attrs& attrs, const Visit& visit) {
  const int axis = in[0].shape().resolve_axis(attrs.integer("axis"));
  const Index extent = in[0].shape()[axis];
  const std::vector<Index> strides = in[0].shape().strides();
  for_each_coordinate(in[1].shape(), [&](Index i, std::vector<Index>& at) {
    at[axis] = in[1].index(i);
    if (at[axis] < 0 || at[axis] >= extent) reject_index(at[axis], extent);
    visit(i, position_of(at, strides));
  });
}

/// Gathers from a tensor of x's shape, or else adds into one. A thread takes a whole lane, so sums
/// have a fixed order. An index out of range, which the reference reports, is not followed.
template <class Machine>
void follow_indices(Machine& machine, const KernelCall& call, bool gathers, const double* from,
                    double* to) {
  const Shape x = call.input(0).shape();
  const int axis = x.resolve_axis(call.attrs().integer("axis"));
  const Shape kept = with_extent(call.input(1).shape(), axis, 1);
  const Groups lanes = Groups::of(call.input(1).shape(), kept);
  const Strided start(kept.extents(), x.strides());
  const Index stride = x.strides()[axis];
  const Index extent = x[axis];
  const double* const indices = machine.read(call.input(1));
  machine.for_each(lanes.count, lanes.length, [=] GRADCHECK_KERNEL(Index lane) {
    for (Index k = 0; k < lanes.length; ++k) {
      const Index i = lanes.start(lane) + lanes.offset(k);
      const bool is_valid = indices[i] >= 0 && indices[i] < extent;
      const Index place = is_valid ? start(lane) + static_cast<Index>(indices[i]) * stride : 0;
      if (gathers) to[i] = is_valid ? from[place] : kNaN;
      if (!gathers && is_valid) to[place] += from[i];
    }
  });
}

}  // namespace gradcheck::ops
