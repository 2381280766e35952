// Extents of a tensor, and broadcasting.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

namespace gradcheck {

using Index = std::int64_t;

/// The extents of a tensor. `Shape{}` is a scalar. A negative extent, or a size whose bytes
/// cannot be counted in 63 bits, is an error.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<Index> extents);
  explicit Shape(std::vector<Index> extents);

  int rank() const { return static_cast<int>(extents_.size()); }
  /// The number of elements.
  Index size() const { return size_; }
  const std::vector<Index>& extents() const { return extents_; }

  /// The extent of an axis. Negative axes count from the end.
  Index operator[](Index axis) const { return extents_[resolve_axis(axis)]; }
  /// `axis` in [0, rank). Throws if it is out of range.
  int resolve_axis(Index axis) const;

  /// Row-major strides, in elements.
  std::vector<Index> strides() const;
  /// The coordinates of the element at a row-major position.
  std::vector<Index> coordinates(Index position) const;
  /// The inverse.
  Index position(const std::vector<Index>& coordinates) const;
  Shape without_axis(Index axis) const;

  bool operator==(const Shape&) const = default;

 private:
  std::vector<Index> extents_;
  Index size_ = 1;
};

/// The shape that NumPy's rules broadcast all of `shapes` to. Throws if there is none.
Shape broadcast(const std::vector<Shape>& shapes);

/// For each element of `to`, in row-major order, the position in `from` that is broadcast to it.
std::vector<Index> broadcast_positions(const Shape& from, const Shape& to);

/// "[8, 16]".
std::string to_string(const Shape& shape);
std::ostream& operator<<(std::ostream& stream, const Shape& shape);

/// The command line's form: "8x16,16,scalar".
std::string format_shapes(const std::vector<Shape>& shapes);
std::vector<Shape> parse_shapes(std::string_view text);

}  // namespace gradcheck
