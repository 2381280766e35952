// The memory that is handed to a kernel. Private.
#pragma once

#include <cstddef>
#include <vector>

#include <gradcheck/device/view.hpp>

namespace gradcheck::detail {

/// A tensor's elements between two guard zones, which absorb and reveal writes out of bounds.
/// Until it is written, every element is poison: a NaN that arithmetic does not make.
class Buffer {
 public:
  /// The zone after the elements holds `guard_elements`, within limits.
  Buffer(DType dtype, Shape shape, Index guard_elements);
  Buffer(const Tensor& contents, Index guard_elements);

  TensorView view();
  ConstTensorView const_view();
  Tensor contents() const;
  /// How many elements of the guard zones were written.
  Index stray_writes() const;

 private:
  DType dtype_;
  Shape shape_;
  std::vector<std::byte> storage_;
  std::size_t begin_;
  std::size_t end_;
};

/// Whether an element of a Buffer's contents was never written.
bool is_poison(const Tensor& tensor, Index position);

}  // namespace gradcheck::detail
