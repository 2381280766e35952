#include <algorithm>
#include <ostream>

#include <gradcheck/core/parse.hpp>
#include <gradcheck/core/shape.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck {

using detail::join;
using detail::throw_error;

Shape::Shape(std::initializer_list<Index> extents) : Shape(std::vector<Index>(extents)) {}

Shape::Shape(std::vector<Index> extents) : extents_(std::move(extents)) {
  constexpr Index kLargestSize = Index{1} << 56;
  Index nonzero_product = 1;  // Bounds the strides of an empty shape too.
  for (const Index extent : extents_) {
    if (extent < 0) throw_error("shape {} has a negative extent", to_string(*this));
    if (extent > kLargestSize / nonzero_product) {
      throw_error("the size of shape {} overflows", to_string(*this));
    }
    nonzero_product *= std::max<Index>(extent, 1);
    size_ *= extent;
  }
}

int Shape::resolve_axis(Index axis) const {
  if (axis < -rank() || axis >= rank()) {
    throw_error("axis {} is out of range for shape {}", axis, to_string(*this));
  }
  return static_cast<int>(axis < 0 ? axis + rank() : axis);
}

std::vector<Index> Shape::strides() const {
  std::vector<Index> strides(extents_.size(), 1);
  for (int axis = rank() - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * std::max<Index>(extents_[axis], 1);
  }
  return strides;
}

std::vector<Index> Shape::coordinates(Index position) const {
  std::vector<Index> coordinates = strides();
  for (Index& coordinate : coordinates) {
    const Index stride = coordinate;
    coordinate = position / stride;
    position %= stride;
  }
  return coordinates;
}

Index Shape::position(const std::vector<Index>& coordinates) const {
  Index position = 0;
  for (int axis = 0; axis < rank(); ++axis)
    position = position * extents_[axis] + coordinates.at(axis);
  return position;
}

Shape Shape::without_axis(Index axis) const {
  std::vector<Index> extents = extents_;
  extents.erase(extents.begin() + resolve_axis(axis));
  return Shape(std::move(extents));
}

Shape broadcast(const std::vector<Shape>& shapes) {
  std::vector<Index> reversed;
  for (const Shape& shape : shapes) {
    reversed.resize(std::max(reversed.size(), shape.extents().size()), 1);
    for (int back = 0; back < shape.rank(); ++back) {
      const Index extent = shape[-1 - back];
      if (reversed[back] == 1) reversed[back] = extent;
      if (extent != 1 && extent != reversed[back]) {
        throw_error("shapes {} do not broadcast together",
                    join(shapes, " and ", [](const Shape& each) { return to_string(each); }));
      }
    }
  }
  return Shape(std::vector<Index>(reversed.rbegin(), reversed.rend()));
}

std::vector<Index> broadcast_positions(const Shape& from, const Shape& to) {
  if (broadcast({from, to}) != to) {
    throw_error("shape {} does not broadcast to {}", to_string(from), to_string(to));
  }
  if (to.size() == 0) return {};
  std::vector<Index> positions(to.size());
  Index filled = 1;
  Index stride = 1;
  for (int back = 0; back < to.rank(); ++back) {
    const Index extent = back < from.rank() ? from[-1 - back] : 1;
    const Index offset = extent == 1 ? 0 : stride;
    const Index end = filled * to[-1 - back];
    for (Index i = filled; i < end; ++i) positions[i] = positions[i - filled] + offset;
    filled = end;
    stride *= extent;
  }
  return positions;
}

std::string to_string(const Shape& shape) {
  return fmt::format("[{}]", join(shape.extents(), ", "));
}

std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  return stream << to_string(shape);
}

std::string format_shapes(const std::vector<Shape>& shapes) {
  return join(shapes, ",", [](const Shape& shape) {
    return shape.rank() == 0 ? "scalar" : join(shape.extents(), "x");
  });
}

std::vector<Shape> parse_shapes(std::string_view text) {
  std::vector<Shape> shapes;
  for (const std::string_view shape : detail::split(text, ",")) {
    if (shape == "scalar") {
      shapes.emplace_back();
      continue;
    }
    std::vector<Index> extents;
    for (const std::string_view word : detail::split(shape, "xX")) {
      const auto extent = detail::parse_number<Index>(word);
      if (!extent && !word.empty() && word.find_first_not_of("0123456789") == std::string::npos) {
        throw_error("the size of shape '{}' overflows", shape);
      }
      if (!extent) throw_error("cannot read shapes '{}'; expected the form 8x16,16,scalar", text);
      extents.push_back(*extent);
    }
    shapes.emplace_back(std::move(extents));
  }
  return shapes;
}

}  // namespace gradcheck
