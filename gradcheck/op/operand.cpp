#include <algorithm>
#include <cstring>

#include <gradcheck/core/elements.hpp>
#include <gradcheck/op/operand.hpp>

namespace gradcheck::detail {
namespace {

/// Calls `visit(an element's byte in row-major order, its byte in memory, its width)` for each one.
/// The width is a compile-time constant.
template <class Visit>
void visit_elements(const TensorView& view, const Visit& visit) {
  const Shape& shape = view.shape();
  const std::vector<Index>& strides = view.strides();
  const Index length = shape.rank() == 0 ? 1 : shape[-1];
  const Index step = shape.rank() == 0 ? 0 : strides.back();
  const auto visit_all = [&]<Index kWidth>(std::integral_constant<Index, kWidth> width) {
    for (Index first = 0; first < shape.size(); first += length) {
      Index place = 0;
      Index rest = first / length;
      for (int axis = shape.rank() - 2; axis >= 0; --axis) {
        place += rest % shape.extents()[axis] * strides[axis];
        rest /= shape.extents()[axis];
      }
      for (Index i = 0; i < length; ++i)
        visit((first + i) * kWidth, (place + i * step) * kWidth, width);
    }
  };
  switch (size_of(view.dtype())) {
    case 1:
      return visit_all(std::integral_constant<Index, 1>());
    case 2:
      return visit_all(std::integral_constant<Index, 2>());
    case 4:
      return visit_all(std::integral_constant<Index, 4>());
    case 8:
      return visit_all(std::integral_constant<Index, 8>());
    default:
      return visit_all(std::integral_constant<Index, 16>());
  }
}

bool is_constant_along(const Shape& shape, int axis, std::span<const std::byte> bytes) {
  const std::size_t slice = bytes.size() / shape.size() * shape.strides()[axis];
  const std::size_t line = slice * shape[axis];
  if (line == slice) return false;
  for (std::size_t first = 0; first < bytes.size(); first += line) {
    if (std::memcmp(&bytes[first], &bytes[first + slice], line - slice) != 0) return false;
  }
  return true;
}

std::vector<Index> strides_for(Layout layout, const Slot& slot, const Tensor& contents) {
  const Shape shape = slot.kernel_shape();
  std::vector<Index> strides(shape.rank());
  Index stride = layout == Layout::Sliced ? 2 : 1;
  for (int step = 0; step < shape.rank(); ++step) {
    const int axis = layout == Layout::Transposed ? step : shape.rank() - 1 - step;
    if (layout == Layout::Broadcast && is_constant_along(shape, axis, contents.bytes())) {
      continue;
    }
    strides[axis] = stride;
    stride = stride * std::max<Index>(shape[axis], 1) + (layout == Layout::Sliced ? 3 : 0);
  }
  return strides;
}

}  // namespace

Operand::Operand(const Placement& placement, const Slot& slot, std::vector<Index> strides,
                 Index span, const void* contents)
    : slot_(slot),
      buffer_(placement.device, slot.kernel_dtype(), Shape{span}, placement.guard_elements,
              placement.layout == Layout::Unaligned, contents),
      view_(buffer_.view().raw(), slot.kernel_dtype(), placement.device, slot.kernel_shape(),
            std::move(strides)) {}

Operand::Operand(const Placement& placement, const Slot& slot)
    : Operand(placement, slot, nullptr) {}

Operand::Operand(const Placement& placement, const Slot& slot, const Tensor& contents)
    : Operand(placement, slot, contents.bytes().data()) {}

Operand::Operand(const Placement& placement, const Slot& slot, const void* contents)
    : Operand(placement, slot, slot.kernel_shape().strides(), slot.kernel_shape().size(),
              contents) {}

Operand Operand::laid_out(const Placement& placement, const Slot& slot, const Tensor& contents) {
  const bool widens_in_place =
      slot.dtype == DType::F64 && !placement.layout && placement.device.is_cpu();
  if (contents.dtype() != slot.dtype && !widens_in_place)
    return laid_out(placement, slot, contents.to(slot.dtype));
  if (contents.dtype() != slot.dtype) {
    const Operand operand(placement, slot, Buffer::unwritten());
    widen(contents, static_cast<double*>(operand.view_.raw()));
    return operand;
  }
  if (!placement.layout || contents.size() == 0) return {placement, slot, contents};
  const Shape shape = slot.kernel_shape();
  const std::vector<Index> strides = strides_for(*placement.layout, slot, contents);
  // A kernel that takes the tensor for contiguous must not read past the buffer.
  Index last = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) last += (shape[axis] - 1) * strides[axis];
  const Operand operand(placement, slot, strides, std::max(shape.size(), last + 1));

  // The gaps keep their poison. Among integers they hold 0, which is safe as an index.
  if (!is_float(slot.dtype)) operand.buffer_.fill_with_zeros();
  const bool is_on_host = placement.device.is_cpu();
  Tensor staged = is_on_host ? Tensor() : operand.buffer_.contents();
  auto* const to =
      is_on_host ? static_cast<std::byte*>(operand.view_.raw()) : staged.bytes().data();
  const std::byte* const from = contents.bytes().data();
  visit_elements(operand.view_, [&](Index position, Index place, auto width) {
    std::memcpy(to + place, from + position, width);
  });
  if (!is_on_host) operand.assign(staged);
  return operand;
}

Operand Operand::copy() const {
  const Operand other({view_.device()}, slot_, Buffer::unwritten());
  Backend::of(view_.device())
      .copy(other.view_.raw(), view_.raw(), slot_.shape.size() * size_of(slot_.dtype));
  return other;
}

Tensor Operand::contents() const {
  Tensor tensor = uninitialised(slot_.dtype, slot_.shape);
  Backend::of(view_.device()).download(tensor.bytes().data(), view_.raw(), tensor.bytes().size());
  return tensor;
}

Tensor Operand::last_contents() const {
  return view_.device().is_cpu() ? Tensor(buffer_.give_away(), slot_.dtype, slot_.shape)
                                 : contents();
}

double* Operand::widen_into(double* values) const {
  if (slot_.dtype != DType::F64) return std::ranges::copy(contents().values(), values).out;
  Backend::of(view_.device()).download(values, view_.raw(), slot_.shape.size() * sizeof(double));
  return values + slot_.shape.size();
}

void Operand::assign(const Tensor& contents) const {
  Backend::of(view_.device()).upload(view_.raw(), contents.bytes().data(), contents.bytes().size());
}

std::optional<Index> Operand::find_change(const ConstTensorView& original) const {
  const Device device = view_.device();
  if (original.size() == 0) return std::nullopt;
  if (view_.is_contiguous()) {
    std::optional<Operand> uploaded;
    if (original.device() != device) uploaded.emplace(Placement{device}, slot_, original.raw());
    if (Backend::of(device).are_equal(view_.raw(),
                                      uploaded ? uploaded->view_.raw() : original.raw(),
                                      original.size() * size_of(slot_.dtype)))
      return std::nullopt;
  }
  const Tensor own_copy = device.is_cpu() ? Tensor() : buffer_.contents();
  const Tensor original_copy = original.device().is_cpu() ? Tensor() : to_host(original);
  const auto* const now =
      device.is_cpu() ? static_cast<const std::byte*>(view_.raw()) : own_copy.bytes().data();
  const auto* const before = original.device().is_cpu()
                                 ? static_cast<const std::byte*>(original.raw())
                                 : original_copy.bytes().data();
  std::optional<Index> first;
  visit_elements(view_, [&](Index position, Index place, auto width) {
    if (std::memcmp(now + place, before + position, width) != 0 && !first) first = position / width;
  });
  return first;
}

}  // namespace gradcheck::detail
