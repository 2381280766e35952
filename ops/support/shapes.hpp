// What shape rules and references share.
#pragma once

#include <string>
#include <vector>

#include <gradcheck/op/op.hpp>

namespace gradcheck::ops {

/// Throws "expected <what>, got [2, 3] and [4]".
[[noreturn]] void reject_shapes(const std::string& what, const std::vector<Shape>& given);

/// Throws "expected <what>, got <name>=<value>".
[[noreturn]] void reject_attr(const std::string& what, const Attrs& attrs, const std::string& name);

[[noreturn]] void reject_index(Index index, Index extent);

/// `shape` with one more axis, which is the result's attribute "axis".
Shape with_new_axis(const Shape& shape, const Attrs& attrs, Index extent);

/// Of an op that normalises x over the trailing extents of its weight, with an attribute "eps".
std::vector<Shape> normalization_shape_rule(const std::vector<Shape>& in, const Attrs& attrs);
/// One value for each group of elements that it normalises together.
Shape statistics_shape(const std::vector<Shape>& in, const Attrs& attrs);

/// For the fuzzer: x, and parameters with its trailing extents.
Example normalized_shapes(const FuzzDraw& draw);

/// The axes of `shape` from `begin` up to `end`.
Shape sub_shape(const Shape& shape, int begin, int end);

Shape with_extent(const Shape& shape, Index axis, Index extent);

/// For each axis of `shape`, whether `axes` names it. An empty list names them all.
std::vector<bool> named_axes(const Shape& shape, const std::vector<Index>& axes);

/// `shape` without the attribute "axes", or with `keep_axes`, with those at extent 1.
Shape reduced_shape(const Shape& shape, const Attrs& attrs, bool keep_axes);

/// The sum of coordinates times strides.
inline Index position_of(const std::vector<Index>& coordinates, const std::vector<Index>& strides) {
  Index position = 0;
  for (std::size_t axis = 0; axis < strides.size(); ++axis)
    position += coordinates[axis] * strides[axis];
  return position;
}

/// Calls `visit(position, coordinates)` in row-major order. It may change its copy of them.
template <class Visit>
void for_each_coordinate(const Shape& shape, const Visit& visit) {
  std::vector<Index> coordinates(shape.rank());
  std::vector<Index> copy;
  for (Index position = 0; position < shape.size(); ++position) {
    copy = coordinates;
    visit(position, copy);
    for (int axis = shape.rank() - 1; axis >= 0 && ++coordinates[axis] == shape.extents()[axis];
         --axis)
      coordinates[axis] = 0;
  }
}

}  // namespace gradcheck::ops
