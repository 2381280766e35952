#include <algorithm>
#include <cstring>
#include <span>
#include <vector>

#include <gradcheck/device/buffer.hpp>

namespace gradcheck::detail {
namespace {

// All bits set is a NaN in every floating-point dtype.
constexpr std::byte kPoison{0xff};
// A finite value in every dtype, so that `+=` on a guard changes it, which on a NaN it may not.
constexpr std::byte kGuard{0xa5};
constexpr std::size_t kLeastGuard = Backend::kAlignment;
constexpr std::size_t kLargestGuard = std::size_t{1} << 20U;

bool all_are(std::span<const std::byte> bytes, std::byte value) {
  return bytes[0] == value && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

}  // namespace

Buffer::Buffer(Device device, DType dtype, Shape shape, Index guard_elements, bool is_unaligned,
               const void* contents)
    : device_(device),
      backend_(&Backend::of(device)),
      dtype_(dtype),
      shape_(std::move(shape)),
      lead_bytes_(kLeastGuard + (is_unaligned ? size_of(dtype) : 0)),
      bytes_(shape_.size() * size_of(dtype)),
      guard_bytes_(std::clamp(guard_elements * size_of(dtype), kLeastGuard, kLargestGuard)),
      storage_(backend_->allocate(lead_bytes_ + bytes_ + guard_bytes_)) {
  backend_->fill(storage_.get(), kGuard, lead_bytes_);
  backend_->fill(begin() + bytes_, kGuard, guard_bytes_);
  if (contents == nullptr) {
    fill_with_poison();
  } else if (contents != unwritten()) {
    backend_->upload(begin(), contents, bytes_);
  }
}

Buffer::Buffer(Device device, const Tensor& contents, Index guard_elements)
    : Buffer(device, contents.dtype(), contents.shape(), guard_elements, false,
             contents.bytes().data()) {}

const void* Buffer::unwritten() { return &kPoison; }

TensorView Buffer::view() const { return {begin(), dtype_, device_, shape_}; }

Tensor Buffer::contents() const {
  Tensor tensor(dtype_, shape_);
  backend_->download(tensor.bytes().data(), begin(), bytes_);
  return tensor;
}

void Buffer::fill_with_poison() const { backend_->fill(begin(), kPoison, bytes_); }
void Buffer::fill_with_zeros() const { backend_->fill(begin(), std::byte{0}, bytes_); }

Index Buffer::stray_writes() const {
  const auto is_intact = [&](const std::byte* zone, std::size_t bytes) {
    std::byte first{};
    backend_->download(&first, zone, 1);
    return first == kGuard && backend_->are_equal(zone, zone + 1, bytes - 1);
  };
  if (is_intact(storage_.get(), lead_bytes_) && is_intact(begin() + bytes_, guard_bytes_)) return 0;
  std::vector<std::byte> guards(lead_bytes_ + guard_bytes_);
  backend_->download(guards.data(), storage_.get(), lead_bytes_);
  backend_->download(&guards[lead_bytes_], begin() + bytes_, guard_bytes_);

  const std::size_t width = size_of(dtype_);
  Index written = 0;
  for (std::size_t at = 0; at < guards.size(); at += width) {
    written += all_are({&guards[at], width}, kGuard) ? 0 : 1;
  }
  return written;
}

bool is_poison(const Tensor& tensor, Index position) {
  const std::size_t width = size_of(tensor.dtype());
  return all_are(tensor.bytes().subspan(position * width, width), kPoison);
}

}  // namespace gradcheck::detail
