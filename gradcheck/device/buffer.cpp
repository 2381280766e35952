#include <algorithm>
#include <cstdint>
#include <span>

#include <gradcheck/device/buffer.hpp>

namespace gradcheck::detail {
namespace {

// All bits set is a NaN in every floating-point dtype.
constexpr std::byte kPoison{0xff};
// A finite value in every dtype, so that `+=` on a guard changes it, which on a NaN it may not.
constexpr std::byte kGuard{0xa5};
// What cudaMalloc gives, and more than any vector instruction needs.
constexpr std::size_t kAlignment = 256;
constexpr std::size_t kLargestGuard = std::size_t{1} << 20U;

bool all_are(std::span<const std::byte> bytes, std::byte value) {
  return std::ranges::all_of(bytes, [&](std::byte each) { return each == value; });
}

}  // namespace

Buffer::Buffer(DType dtype, Shape shape, Index guard_elements)
    : dtype_(dtype), shape_(std::move(shape)) {
  const std::size_t bytes = shape_.size() * size_of(dtype);
  const std::size_t guard = std::clamp(guard_elements * size_of(dtype), kAlignment, kLargestGuard);
  storage_.assign(2 * kAlignment + bytes + guard, kGuard);
  begin_ = 2 * kAlignment - reinterpret_cast<std::uintptr_t>(storage_.data()) % kAlignment;
  end_ = begin_ + bytes;
  std::fill_n(&storage_[begin_], bytes, kPoison);
}

Buffer::Buffer(const Tensor& contents, Index guard_elements)
    : Buffer(contents.dtype(), contents.shape(), guard_elements) {
  std::ranges::copy(contents.bytes(), &storage_[begin_]);
}

TensorView Buffer::view() { return {&storage_[begin_], dtype_, Device::cpu(), shape_}; }

ConstTensorView Buffer::const_view() { return {&storage_[begin_], dtype_, Device::cpu(), shape_}; }

Tensor Buffer::contents() const {
  Tensor tensor(dtype_, shape_);
  std::copy(&storage_[begin_], &storage_[end_], tensor.bytes().data());
  return tensor;
}

Index Buffer::stray_writes() const {
  const std::size_t width = size_of(dtype_);
  const auto count = [&](std::size_t from, std::size_t to) {
    Index written = 0;
    for (; from + width <= to; from += width) {
      written += all_are({&storage_[from], width}, kGuard) ? 0 : 1;
    }
    return written;
  };
  return count(begin_ - kAlignment, begin_) + count(end_, storage_.size());
}

bool is_poison(const Tensor& tensor, Index position) {
  const std::size_t width = size_of(tensor.dtype());
  return all_are(tensor.bytes().subspan(position * width, width), kPoison);
}

}  // namespace gradcheck::detail
