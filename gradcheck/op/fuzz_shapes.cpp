#include <gradcheck/core/text.hpp>
#include <gradcheck/op/chooser.hpp>
#include <gradcheck/op/definition.hpp>

namespace gradcheck {
namespace {

using detail::Choice;

std::size_t input_count(const Op& op) {
  const detail::OpDefinition& definition = detail::OpDefinition::of(op);
  if (!definition.inputs.empty()) return definition.inputs.size();
  return definition.arity.value_or(op.examples().empty() ? 1 : op.examples()[0].shapes.size());
}

Example all_of_shape(const FuzzDraw& draw, const Shape& shape) {
  return {std::vector(input_count(draw.operation()), shape)};
}

}  // namespace

Index FuzzDraw::extent(const std::string& name, Index least, Index most) const {
  return chooser_.choose(name, {Choice::Kind::Extents, std::max<Index>(least, 0), most}).at(0);
}

Shape FuzzDraw::shape(const std::string& name, int least_rank, int most_rank) const {
  return Shape(
      chooser_.choose(name, {Choice::Kind::Extents, 0, kAnyExtent, least_rank, most_rank}));
}

Index FuzzDraw::integer(const std::string& name, Index least, Index most) const {
  return chooser_.choose(name, {Choice::Kind::Integer, least, most}).at(0);
}

AttrValue FuzzDraw::one_of(const std::string& name, const std::vector<AttrValue>& values) const {
  return values.at(integer(name, 0, std::ssize(values) - 1));
}

Index FuzzDraw::axis(const std::string& name, const Shape& shape) const {
  return integer(name, -shape.rank(), shape.rank() - 1);
}

// Axes are named from the end, where broadcasting aligns them. One in three is stretched.
Shape FuzzDraw::broadcast_part(const std::string& name, const Shape& whole) const {
  const Index dropped = flag(name + " is shorter") ? integer(name + " lacks", 0, whole.rank()) : 0;
  std::vector<Index> extents;
  for (Index axis = dropped - whole.rank(); axis < 0; ++axis)
    extents.push_back(integer(fmt::format("{}[{}]", name, axis), 0, 2) == 2 ? 1 : whole[axis]);
  return Shape(extents);
}

ShapeGenerator FuzzShapes::elementwise() {
  return [](const FuzzDraw& draw) { return all_of_shape(draw, draw.shape("shape")); };
}

ShapeGenerator FuzzShapes::broadcast() {
  return [](const FuzzDraw& draw) {
    Example example = all_of_shape(draw, draw.shape("shape"));
    if (example.shapes.size() == 1) return example;
    for (std::size_t i = 0; i < example.shapes.size(); ++i)
      example.shapes[i] = draw.broadcast_part(fmt::format("input{}", i), example.shapes[i]);
    return example;
  };
}

ShapeGenerator FuzzShapes::reduction() {
  return [](const FuzzDraw& draw) {
    const Attrs& declared = draw.operation().default_attrs();
    const Shape shape = draw.shape("shape", declared.contains("axis") ? 1 : 0);
    Example example = all_of_shape(draw, shape);
    if (declared.contains("axis")) example.attrs.set("axis", draw.axis("axis", shape));
    if (!declared.contains("axes")) return example;
    std::vector<Index> axes;
    for (Index axis = 0; axis < shape.rank(); ++axis) {
      if (!draw.flag(fmt::format("reduces {}", axis))) continue;
      axes.push_back(draw.flag("counts from the end") ? axis - shape.rank() : axis);
    }
    example.attrs.set("axes", axes);
    return example;
  };
}

ShapeGenerator FuzzShapes::rowwise(Index least_n) {
  return [=](const FuzzDraw& draw) {
    const Shape rows = draw.shape("rows", 0, 3);
    const Shape row{draw.extent("row", least_n)};
    const std::vector<Example>& examples = draw.operation().examples();
    Example example = all_of_shape(draw, row);
    example.shapes[0] = concatenated(rows, row);
    for (std::size_t i = 1; i < example.shapes.size() && !examples.empty(); ++i) {
      const std::vector<Shape>& model = examples[0].shapes;
      if (model.at(i) == model[0]) {
        example.shapes[i] = example.shapes[0];
      } else if (model[i] != Shape{model[0][-1]}) {
        example.shapes[i] = model[i] == model[0].without_axis(-1) ? rows : model[i];
      }
    }
    return example;
  };
}

ShapeGenerator FuzzShapes::like_examples() {
  return [](const FuzzDraw& draw) {
    const std::vector<Example>& examples = draw.operation().examples();
    if (examples.empty()) return elementwise()(draw);
    Example example = examples[draw.integer("example", 0, std::ssize(examples) - 1)];
    for (Shape& shape : example.shapes) {
      std::vector<Index> extents = shape.extents();
      for (Index& extent : extents) {
        if (extent > 1) extent = draw.extent(fmt::format("like {}", extent));
      }
      shape = Shape(extents);
    }
    return example;
  };
}

Shape concatenated(const Shape& leading, const Shape& trailing) {
  std::vector<Index> extents = leading.extents();
  extents.insert(extents.end(), trailing.extents().begin(), trailing.extents().end());
  return Shape(extents);
}

}  // namespace gradcheck
