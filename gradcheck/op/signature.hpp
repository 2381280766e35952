// An op's tensors, with their shapes and dtypes settled for one case. Private.
#pragma once

#include <algorithm>
#include <map>

#include <gradcheck/op/op.hpp>

namespace gradcheck::detail {

/// A complex tensor is held in its real form, with a last axis for the two parts. Only references
/// and kernels see it as complex.
struct Slot {
  /// From the shape and dtype that kernels see.
  static Slot of(std::string name, const Shape& shape, DType dtype);
  Shape kernel_shape() const { return is_complex ? shape.without_axis(-1) : shape; }
  DType kernel_dtype() const;
  Tensor kernel_form(const Tensor& held) const {
    return is_complex ? Tensor::from_parts(held) : held;
  }

  std::string name;
  Shape shape;
  DType dtype;
  bool is_complex = false;
};

struct InputSlot : Slot {
  Domain domain;
  DType gradient_dtype;
  bool differentiable;
};

/// The dtypes that a case sets for single tensors, by position.
struct DTypeOverrides {
  std::map<int, DType> inputs;
  std::map<int, DType> outputs;
  std::map<int, DType> gradients;
};

struct Signature {
  /// `attrs` must be complete. Throws if the shapes or the overrides do not fit the op.
  Signature(const Op& op, DType dtype, const std::vector<Shape>& shapes, Attrs attrs,
            const DTypeOverrides& overrides = {});

  /// As kernels see them.
  std::vector<Shape> input_shapes() const;
  /// Per input. Empty for one that gets no gradient.
  std::vector<Slot> gradient_slots() const;
  std::vector<Slot> tangent_slots() const;
  bool has_complex_tensor() const;
  bool has_constraint() const;
  /// The same, with every floating-point tensor in f64.
  Signature widened() const;

  Op op;
  DType dtype;
  Attrs attrs;
  std::vector<InputSlot> inputs;
  std::vector<Slot> outputs;
  std::vector<Slot> saved;
  std::vector<std::string> saved_names;
};

/// c128 for a complex dtype, and else f64.
inline DType widest(DType dtype) { return is_complex(dtype) ? DType::C128 : DType::F64; }

/// The largest unit roundoff of the floating-point slots, or 0.
template <class Slots>
double coarsest_unit_of(const Slots& slots) {
  double unit = 0;
  for (const Slot& slot : slots) {
    if (is_float(slot.dtype)) unit = std::max(unit, float_format(slot.dtype).unit_roundoff);
  }
  return unit;
}

/// The same, of what a kernel may hold its terms in. None holds them in 8 bits, which it widens.
template <class Slots>
double working_unit_of(const Slots& slots) {
  double unit = 0;
  for (const Slot& slot : slots) {
    if (is_float(slot.dtype))
      unit = std::max(unit, std::min(float_format(slot.dtype).unit_roundoff, kBF16Unit));
  }
  return unit;
}

/// The number of elements of all the slots.
template <class Slots>
Index total_size(const Slots& slots) {
  Index size = 0;
  for (const Slot& slot : slots) size += slot.shape.size();
  return size;
}

}  // namespace gradcheck::detail
