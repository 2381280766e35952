// A tensor's elements as they lie in the host's memory, or in a mapped file. Private.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <gradcheck/core/stored_dtype.hpp>
#include <gradcheck/device/view.hpp>
#include <gradcheck/io/atomic_file.hpp>

namespace gradcheck::detail {

struct StoredTensor {
  /// Borrows a view of the host's memory, and copies any other.
  static StoredTensor of(const ConstTensorView& view);
  static StoredTensor owning(Tensor tensor);

  /// The row-major elements [begin, begin + count), little-endian and perhaps not aligned. They are
  /// put into `scratch` unless they lie so already. Not for a dtype of under 8 bits.
  const std::byte* elements(Index begin, Index count, std::vector<std::byte>& scratch) const;
  /// Appends all of them.
  void write_to(AtomicFile& file) const;
  /// Throws unless a Tensor can have this dtype.
  Tensor to_tensor() const;

  StoredDType dtype;
  Shape shape;
  const std::byte* data = nullptr;
  std::shared_ptr<const void> owner{};
  /// Empty if it is row-major.
  std::vector<Index> strides{};
  bool is_big_endian = false;
};

using StoredTensors = std::map<std::string, StoredTensor>;

/// NumPy's limit. A file with a shape of more axes is refused.
inline constexpr std::size_t kMostAxes = 64;

/// Throws if the elements do not end at a byte's end.
std::size_t byte_count(StoredDType dtype, const Shape& shape);

}  // namespace gradcheck::detail
