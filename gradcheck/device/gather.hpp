// Copying elements from any layout and device, in row-major order. Private.
#pragma once

#include <cstddef>
#include <vector>

#include <gradcheck/device/view.hpp>

namespace gradcheck::detail {

/// Copies the row-major elements [begin, begin + count) of a strided array in the host's memory.
void gather(const std::byte* first, std::size_t width, const Shape& shape,
            const std::vector<Index>& strides, Index begin, Index count, std::byte* to);

/// Throws unless the view has a stride for each axis, and points somewhere if it has elements.
void require_valid(const ConstTensorView& view);

/// Those elements of a view, as a vector. Nothing else leaves its device.
Tensor slice_to_host(const ConstTensorView& view, Index begin, Index count);

}  // namespace gradcheck::detail
