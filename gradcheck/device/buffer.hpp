// The memory that is handed to a kernel. Private.
#pragma once

#include <cstddef>
#include <memory>

#include <gradcheck/device/backend.hpp>
#include <gradcheck/device/view.hpp>

namespace gradcheck::detail {

/// A tensor's elements on a device, between two guard zones, which absorb and reveal writes out of
/// bounds. Until it is written, every element is poison: a NaN that arithmetic does not make.
class Buffer {
 public:
  /// As `contents`, it leaves the elements as they are, for a caller who writes them all.
  static const void* unwritten();

  /// The zone after the elements holds `guard_elements`, within limits. An unaligned buffer starts
  /// one element late. `contents` are on the host, and take the place of the poison.
  Buffer(Device device, DType dtype, Shape shape, Index guard_elements, bool is_unaligned = false,
         const void* contents = nullptr);
  Buffer(Device device, const Tensor& contents, Index guard_elements);

  TensorView view() const;
  Tensor contents() const;
  /// The elements themselves, of a buffer on the host that is written no more.
  Bytes give_away() const { return {{storage_, begin()}, bytes_}; }
  void fill_with_poison() const;
  void fill_with_zeros() const;
  /// How many elements of the guard zones were written.
  Index stray_writes() const;

 private:
  std::byte* begin() const { return storage_.get() + lead_bytes_; }

  Device device_;
  Backend* backend_;
  DType dtype_;
  Shape shape_;
  std::size_t lead_bytes_;
  std::size_t bytes_;
  std::size_t guard_bytes_;
  std::shared_ptr<std::byte> storage_;
};

/// Whether an element of a Buffer's contents was never written.
bool is_poison(const Tensor& tensor, Index position);

}  // namespace gradcheck::detail
