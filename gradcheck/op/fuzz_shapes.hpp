// How the fuzzer draws an op's shapes and attributes.
#pragma once

#include <functional>
#include <limits>
#include <string>
#include <vector>

#include <gradcheck/core/attrs.hpp>

namespace gradcheck {

class Op;

namespace detail {
class Chooser;
}

/// Shapes and attributes that an op is checked with.
struct Example {
  std::vector<Shape> shapes;
  Attrs attrs{};
};

/// The choices that a generator makes one case of. A name gives the same value each time, so the
/// order of the calls does not matter. The fuzzer shrinks a failure by calling the generator again
/// with simpler values.
class FuzzDraw {
 public:
  static constexpr Index kAnyExtent = std::numeric_limits<Index>::max();

  FuzzDraw(const Op& operation, detail::Chooser& chooser)
      : operation_(operation), chooser_(chooser) {}

  const Op& operation() const { return operation_; }

  /// Mostly small, and now and then 0, a tile's edge, a prime or very long. Give `most` where the
  /// work grows faster than the tensors do.
  Index extent(const std::string& name, Index least = 0, Index most = kAnyExtent) const;
  /// Any such extents.
  Shape shape(const std::string& name, int least_rank = 0, int most_rank = 4) const;
  /// The one nearest to 0 is the simplest.
  Index integer(const std::string& name, Index least, Index most) const;
  bool flag(const std::string& name) const { return integer(name, 0, 1) == 1; }
  /// The first is the simplest.
  AttrValue one_of(const std::string& name, const std::vector<AttrValue>& values) const;
  /// An axis of a shape that has one, counted from either end.
  Index axis(const std::string& name, const Shape& shape) const;
  /// A shape that broadcasts to `whole`.
  Shape broadcast_part(const std::string& name, const Shape& whole) const;

 private:
  const Op& operation_;
  detail::Chooser& chooser_;
};

/// What the op's shape rule refuses is drawn again.
using ShapeGenerator = std::function<Example(const FuzzDraw& draw)>;

/// The generators that most ops need.
struct FuzzShapes {
  /// All inputs have one shape.
  static ShapeGenerator elementwise();
  /// The inputs broadcast to one shape.
  static ShapeGenerator broadcast();
  /// All inputs have one shape, and the attribute `axis` or `axes`, if the op has it, names some
  /// of its axes.
  static ShapeGenerator reduction();
  /// The first input is [..., n]. Each other one is that too, or [n], [...] or a scalar, as in the
  /// op's first example. With no example it is [n].
  static ShapeGenerator rowwise(Index least_n = 0);
  /// The op's examples, in which equal extents above 1 vary together. The default.
  static ShapeGenerator like_examples();
};

/// `leading`, followed by more axes.
Shape concatenated(const Shape& leading, const Shape& trailing);

}  // namespace gradcheck
