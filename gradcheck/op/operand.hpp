// One tensor of a kernel's call. Private.
#pragma once

#include <optional>

#include <gradcheck/device/buffer.hpp>
#include <gradcheck/op/signature.hpp>

namespace gradcheck::detail {

/// Where the tensors of one call go.
struct Placement {
  Device device;
  Index guard_elements = 0;
  std::optional<Layout> layout{};
};

/// Takes and gives tensors in a slot's real form. Only view() may be complex.
class Operand {
 public:
  /// To be written. It starts as poison, and is contiguous.
  Operand(const Placement& placement, const Slot& slot);
  /// The same, starting as `contents`.
  Operand(const Placement& placement, const Slot& slot, const Tensor& contents);
  /// The same from the host's memory, in the slot's dtype.
  Operand(const Placement& placement, const Slot& slot, const void* contents);
  /// To be read, in the placement's layout. Contents of another dtype are converted.
  static Operand laid_out(const Placement& placement, const Slot& slot, const Tensor& contents);

  const TensorView& view() const { return view_; }
  const Buffer& buffer() const { return buffer_; }

  /// These six are for an operand that is contiguous.
  ConstTensorView real_form() const {
    return {view_.raw(), slot_.dtype, view_.device(), slot_.shape};
  }
  Operand copy() const;
  Tensor contents() const;
  /// The same without a copy on the host, for an operand that is written no more.
  Tensor last_contents() const;
  /// Into the host's memory. Gives the end of what it wrote.
  double* widen_into(double* values) const;
  void assign(const Tensor& contents) const;

  /// The first element that is no longer that of `original`, which the operand was given. That is
  /// contiguous, and on the host or on the operand's device.
  std::optional<Index> find_change(const ConstTensorView& original) const;
  /// How many elements around the tensor were written.
  Index stray_writes() const { return buffer_.stray_writes(); }

 private:
  Operand(const Placement& placement, const Slot& slot, std::vector<Index> strides, Index span,
          const void* contents = nullptr);

  Slot slot_;
  Buffer buffer_;
  TensorView view_;
};

}  // namespace gradcheck::detail
