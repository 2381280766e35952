#include <algorithm>
#include <cstring>

#include <gradcheck/op/operand.hpp>

namespace gradcheck::detail {
namespace {

/// Calls `visit(row-major position, position in memory)` for each element.
template <class Visit>
void visit_elements(const Shape& shape, const std::vector<Index>& strides, const Visit& visit) {
  const std::vector<Index>& extents = shape.extents();
  for (Index position = 0; position < shape.size(); ++position) {
    Index place = 0;
    Index rest = position;
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      place += rest % extents[axis] * strides[axis];
      rest /= extents[axis];
    }
    visit(position, place);
  }
}

bool is_constant_along(const Shape& shape, int axis, const std::byte* bytes, std::size_t width) {
  const Index stride = shape.strides()[axis];
  const Index extent = shape[axis];
  for (Index i = 0; i < shape.size(); ++i) {
    if (i / stride % extent > 0 &&
        std::memcmp(bytes + i * width, bytes + (i - stride) * width, width) != 0) {
      return false;
    }
  }
  return extent > 1;
}

std::vector<Index> strides_for(Layout layout, const Slot& slot, const Tensor& contents) {
  const Shape shape = slot.kernel_shape();
  std::vector<Index> strides(shape.rank());
  Index stride = layout == Layout::Sliced ? 2 : 1;
  for (int step = 0; step < shape.rank(); ++step) {
    const int axis = layout == Layout::Transposed ? step : shape.rank() - 1 - step;
    if (layout == Layout::Broadcast &&
        is_constant_along(shape, axis, contents.bytes().data(), size_of(slot.kernel_dtype()))) {
      continue;
    }
    strides[axis] = stride;
    stride = stride * std::max<Index>(shape[axis], 1) + (layout == Layout::Sliced ? 3 : 0);
  }
  return strides;
}

}  // namespace

Operand::Operand(const Placement& placement, const Slot& slot, std::vector<Index> strides,
                 Index span)
    : slot_(slot),
      buffer_(placement.device, slot.kernel_dtype(), Shape{span}, placement.guard_elements,
              placement.layout == Layout::Unaligned),
      view_(buffer_.view().raw(), slot.kernel_dtype(), placement.device, slot.kernel_shape(),
            std::move(strides)) {}

Operand::Operand(const Placement& placement, const Slot& slot)
    : Operand(placement, slot, slot.kernel_shape().strides(), slot.kernel_shape().size()) {}

Operand::Operand(const Placement& placement, const Slot& slot, const Tensor& contents)
    : Operand(placement, slot) {
  assign(contents);
}

Operand Operand::laid_out(const Placement& placement, const Slot& slot, const Tensor& contents) {
  if (!placement.layout || contents.size() == 0) return {placement, slot, contents};
  const Shape shape = slot.kernel_shape();
  const std::vector<Index> strides = strides_for(*placement.layout, slot, contents);
  // A kernel that takes the tensor for contiguous must not read past the buffer.
  Index last = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) last += (shape[axis] - 1) * strides[axis];
  const Operand operand(placement, slot, strides, std::max(shape.size(), last + 1));

  // The gaps keep their poison. Among integers they hold 0, which is safe as an index.
  Tensor memory = operand.buffer_.contents();
  if (!is_float(slot.dtype)) std::ranges::fill(memory.bytes(), std::byte{0});
  const std::size_t width = size_of(slot.kernel_dtype());
  visit_elements(shape, strides, [&](Index position, Index place) {
    std::memcpy(&memory.bytes()[place * width], &contents.bytes()[position * width], width);
  });
  operand.assign(memory);
  return operand;
}

Tensor Operand::contents() const {
  Tensor tensor(slot_.dtype, slot_.shape);
  Backend::of(view_.device()).download(tensor.bytes().data(), view_.raw(), tensor.bytes().size());
  return tensor;
}

void Operand::assign(const Tensor& contents) const {
  Backend::of(view_.device()).upload(view_.raw(), contents.bytes().data(), contents.bytes().size());
}

std::optional<Index> Operand::find_change(const Tensor& original) const {
  const Tensor memory = buffer_.contents();
  const std::span<const std::byte> now = memory.bytes();
  const std::span<const std::byte> before = original.bytes();
  if (before.empty() ||
      (view_.is_contiguous() && std::memcmp(now.data(), before.data(), before.size()) == 0))
    return std::nullopt;
  const std::size_t width = size_of(view_.dtype());
  std::optional<Index> first;
  visit_elements(view_.shape(), view_.strides(), [&](Index position, Index place) {
    if (!first && std::memcmp(&now[place * width], &before[position * width], width) != 0)
      first = position;
  });
  return first;
}

}  // namespace gradcheck::detail
