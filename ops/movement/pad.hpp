// Surrounds x with `value`. `padding` holds the amounts before and after each axis, from the last
// axis backwards. A negative amount crops.
#pragma once

#include <algorithm>

#include "ops/support/movement.hpp"

namespace gradcheck::ops {

struct Pad : Movement<Pad> {
  static Op declare(const Op& op) {
    return op.with_input("x")
        .with_attr("padding", std::vector<Index>{1, 1})
        .with_attr("value", 0.0)
        .with_shape_rule(shape_rule)
        .with_fuzz_shapes(fuzz_shapes)
        .with_example({{7, 29}})
        .with_example({{3, 5, 13}}, {{"padding", "-1,3,2,0"}, {"value", 1.5}});
  }

  /// For each axis, the amount before it if `side` is 0, or after it if 1.
  static std::vector<Index> amounts(const Shape& x, const Attrs& attrs, int side) {
    const std::vector<Index>& padding = attrs.integers("padding");
    if (padding.size() % 2 != 0 || std::ssize(padding) / 2 > x.rank())
      reject_attr("two amounts for each of the last axes of " + to_string(x), attrs, "padding");
    std::vector<Index> result(x.rank());
    for (Index k = side; k < std::ssize(padding); k += 2) result[x.rank() - 1 - k / 2] = padding[k];
    return result;
  }

  static Example fuzz_shapes(const FuzzDraw& draw) {
    const Shape shape = draw.shape("shape", 1);
    std::vector<Index> padding(2 * draw.integer("padded axes", 1, shape.rank()));
    for (std::size_t k = 0; k < padding.size(); ++k)
      padding[k] = draw.integer("amount " + std::to_string(k), -1, 3);
    return {{shape}, {{"padding", padding}}};
  }

  static std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& attrs) {
    constexpr Index kMost = Index{1} << 56;
    const std::vector<Index> before = amounts(in[0], attrs, 0);
    const std::vector<Index> after = amounts(in[0], attrs, 1);
    std::vector<Index> extents = in[0].extents();
    for (int axis = 0; axis < in[0].rank(); ++axis) {
      const auto [least, most] = std::minmax(before[axis], after[axis]);
      if (most > kMost || least < -extents[axis] || extents[axis] + least + most < 0)
        reject_attr("amounts that fit " + to_string(in[0]), attrs, "padding");
      extents[axis] += least + most;
    }
    return {Shape(extents)};
  }

  static double fill(const Attrs& attrs) { return attrs.number("value"); }

  template <class T>
  static void reference(Inputs<T> in, Outputs<T> out, const Attrs& attrs) {
    const Shape& x = in[0].shape();
    const std::vector<Index> before = amounts(x, attrs, 0);
    const std::vector<Index> strides = x.strides();
    const T value = fill(attrs);
    for_each_coordinate(out[0].shape(), [&](Index i, std::vector<Index>& at) {
      bool is_inside = true;
      for (int axis = 0; axis < x.rank(); ++axis) {
        at[axis] -= before[axis];
        is_inside = is_inside && at[axis] >= 0 && at[axis] < x.extents()[axis];
      }
      out[0][i] = is_inside ? in[0][position_of(at, strides)] : value;
    });
  }

  static Move move(const KernelCall& call, int /*input*/, const Shape& y) {
    const Shape x = call.input(0).shape();
    const std::vector<Index> before = amounts(x, call.attrs(), 0);
    Placement from{0, x.strides()};
    Placement to{0, y.strides()};
    std::vector<Index> block(x.rank());
    for (int axis = 0; axis < x.rank(); ++axis) {
      const Index cropped = std::max<Index>(-before[axis], 0);
      const Index added = std::max<Index>(before[axis], 0);
      from.start += cropped * from.strides[axis];
      to.start += added * to.strides[axis];
      block[axis] = std::max<Index>(std::min(x[axis] - cropped, y[axis] - added), 0);
    }
    return {Shape(block), from, to};
  }
};

}  // namespace gradcheck::ops
