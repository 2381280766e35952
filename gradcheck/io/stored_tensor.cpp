#include <algorithm>
#include <bit>

#include <gradcheck/core/text.hpp>
#include <gradcheck/device/gather.hpp>
#include <gradcheck/device/host_memory.hpp>
#include <gradcheck/io/stored_tensor.hpp>

namespace gradcheck::detail {

static_assert(std::endian::native == std::endian::little);

StoredTensor StoredTensor::of(const ConstTensorView& view) {
  if (!view.device().is_cpu()) return owning(to_host(view));
  require_valid(view);
  return {.dtype = view.dtype(),
          .shape = view.shape(),
          .data = static_cast<const std::byte*>(view.raw()),
          .strides = view.is_contiguous() ? std::vector<Index>() : view.strides()};
}

StoredTensor StoredTensor::owning(Tensor tensor) {
  const auto owner = std::make_shared<const Tensor>(std::move(tensor));
  return {owner->dtype(), owner->shape(), owner->bytes().data(), owner};
}

const std::byte* StoredTensor::elements(Index begin, Index count,
                                        std::vector<std::byte>& scratch) const {
  const std::size_t width = dtype.bits() / 8;
  if (strides.empty() && !is_big_endian) return data + begin * width;
  scratch.resize(count * width);
  gather(data, width, shape, strides.empty() ? shape.strides() : strides, begin, count,
         scratch.data());
  if (is_big_endian) {
    const Index part =
        static_cast<Index>(dtype.dtype() ? size_of(real_dtype(*dtype.dtype())) : width);
    for (auto at = scratch.begin(); at != scratch.end(); at += part) std::reverse(at, at + part);
  }
  return scratch.data();
}

void StoredTensor::write_to(AtomicFile& file) const {
  if (dtype.bits() < 8) return file.write({data, byte_count(dtype, shape)});
  constexpr Index kPiece = Index{1} << 18;
  std::vector<std::byte> scratch;
  for (Index begin = 0; begin < shape.size(); begin += kPiece) {
    const Index count = std::min(kPiece, shape.size() - begin);
    file.write({elements(begin, count, scratch), byte_count(dtype, {count})});
  }
}

Tensor StoredTensor::to_tensor() const {
  if (!dtype.dtype()) throw_error("gradcheck cannot compute in {}", to_string(dtype));
  if (static_cast<double>(byte_count(dtype, shape)) > host_memory_limit())
    throw Error("it is larger than this machine's memory");
  Tensor tensor(*dtype.dtype(), shape);
  std::vector<std::byte> scratch;
  std::copy_n(elements(0, shape.size(), scratch), tensor.bytes().size(), tensor.bytes().begin());
  if (dtype == DType::Bool) {
    for (std::byte& flag : tensor.bytes()) flag = std::min(flag, std::byte{1});
  }
  return tensor;
}

std::size_t byte_count(StoredDType dtype, const Shape& shape) {
  const std::uint64_t bits = static_cast<std::uint64_t>(shape.size()) * dtype.bits();
  if (bits % 8 != 0)
    throw_error("{}{} is no whole number of bytes", to_string(dtype), to_string(shape));
  return bits / 8;
}

}  // namespace gradcheck::detail
