#include "ops/support/shapes.hpp"

namespace gradcheck::ops {

void reject_shapes(const std::string& what, const std::vector<Shape>& given) {
  std::string text = "expected " + what + ", got " + (given.empty() ? "none" : "");
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (i > 0) text += i + 1 < given.size() ? ", " : " and ";
    text += to_string(given[i]);
  }
  throw Error(text);
}

void reject_attr(const std::string& what, const Attrs& attrs, const std::string& name) {
  throw Error("expected " + what + ", got " + name + "=" + to_string(attrs.at(name)));
}

void reject_index(Index index, Index extent) {
  throw Error("index " + std::to_string(index) + " is out of range for an axis of extent " +
              std::to_string(extent));
}

Shape with_new_axis(const Shape& shape, const Attrs& attrs, Index extent) {
  const Index axis = attrs.integer("axis");
  const int rank = shape.rank() + 1;
  if (axis < -rank || axis >= rank)
    reject_attr("an axis from " + std::to_string(-rank) + " to " + std::to_string(rank - 1), attrs,
                "axis");
  std::vector<Index> extents = shape.extents();
  extents.insert(extents.begin() + (axis < 0 ? axis + rank : axis), extent);
  return Shape(extents);
}

std::vector<Shape> normalization_shape_rule(const std::vector<Shape>& in, const Attrs& attrs) {
  const int leading = in[0].rank() - in[1].rank();
  if (in[1].rank() == 0 || leading < 0 || sub_shape(in[0], leading, in[0].rank()) != in[1])
    reject_shapes("a weight with the trailing extents of x", in);
  if (!(attrs.number("eps") >= 0)) reject_attr("an eps of at least 0", attrs, "eps");
  return {in[0]};
}

Shape statistics_shape(const std::vector<Shape>& in, const Attrs& /*attrs*/) {
  return sub_shape(in[0], 0, in[0].rank() - in[1].rank());
}

Example normalized_shapes(const FuzzDraw& draw) {
  Example example{std::vector(draw.operation().input_names().size(), draw.shape("row", 1, 2))};
  example.shapes[0] = concatenated(draw.shape("rows", 0, 2), example.shapes[0]);
  return example;
}

Shape sub_shape(const Shape& shape, int begin, int end) {
  return Shape(std::vector(shape.extents().begin() + begin, shape.extents().begin() + end));
}

Shape with_extent(const Shape& shape, Index axis, Index extent) {
  std::vector<Index> extents = shape.extents();
  extents[shape.resolve_axis(axis)] = extent;
  return Shape(extents);
}

std::vector<bool> named_axes(const Shape& shape, const std::vector<Index>& axes) {
  std::vector<bool> named(shape.rank(), axes.empty());
  for (const Index axis : axes) {
    if (named[shape.resolve_axis(axis)])
      throw Error("axis " + std::to_string(axis) + " is named twice");
    named[shape.resolve_axis(axis)] = true;
  }
  return named;
}

Shape reduced_shape(const Shape& shape, const Attrs& attrs, bool keep_axes) {
  const std::vector<bool> reduced = named_axes(shape, attrs.integers("axes"));
  std::vector<Index> extents;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!reduced[axis] || keep_axes) extents.push_back(reduced[axis] ? 1 : shape[axis]);
  }
  return Shape(extents);
}

}  // namespace gradcheck::ops
