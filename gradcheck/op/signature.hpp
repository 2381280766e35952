// An op's tensors, with their shapes and dtypes settled for one case. Private.
#pragma once

#include <map>

#include <gradcheck/op/op.hpp>

namespace gradcheck::detail {

struct Slot {
  std::string name;
  Shape shape;
  DType dtype;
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

  std::vector<Shape> input_shapes() const;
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

/// The number of elements of all the slots.
template <class Slots>
Index total_size(const Slots& slots) {
  Index size = 0;
  for (const Slot& slot : slots) size += slot.shape.size();
  return size;
}

}  // namespace gradcheck::detail
