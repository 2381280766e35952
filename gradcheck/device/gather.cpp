#include <algorithm>
#include <cstring>
#include <ostream>

#include <gradcheck/core/text.hpp>
#include <gradcheck/device/backend.hpp>
#include <gradcheck/device/gather.hpp>

namespace gradcheck {
namespace detail {
namespace {

// Calls `copy(its offset in memory, its offset from begin, its length)` for each stretch of the
// elements that lies in one piece.
template <class Copy>
void for_each_stretch(const Shape& shape, const std::vector<Index>& strides, Index begin,
                      Index count, const Copy& copy) {
  if (count == 0) return;
  const std::vector<Index>& extents = shape.extents();
  int outer = shape.rank();
  Index whole = 1;
  for (; outer > 0 && (strides[outer - 1] == whole || extents[outer - 1] == 1); --outer)
    whole *= extents[outer - 1];

  std::vector<Index> coordinates = shape.coordinates(begin);
  Index start = 0;
  for (int axis = 0; axis < outer; ++axis) start += coordinates[axis] * strides[axis];
  Index skipped = begin % whole;
  for (Index done = 0; done < count; skipped = 0) {
    const Index length = std::min(whole - skipped, count - done);
    copy(start + skipped, done, length);
    done += length;
    for (int axis = outer - 1; axis >= 0; --axis) {
      start += strides[axis];
      if (++coordinates[axis] < extents[axis]) break;
      start -= std::exchange(coordinates[axis], 0) * strides[axis];
    }
  }
}

Backend& idle_backend(const ConstTensorView& view) {
  require_valid(view);
  Backend& backend = Backend::of(view.device());
  backend.launch([] {});
  return backend;
}

}  // namespace

void gather(const std::byte* first, std::size_t width, const Shape& shape,
            const std::vector<Index>& strides, Index begin, Index count, std::byte* to) {
  const auto bytes = static_cast<Index>(width);
  for_each_stretch(shape, strides, begin, count, [&](Index offset, Index done, Index length) {
    std::memcpy(to + done * bytes, first + offset * bytes, length * width);
  });
}

void require_valid(const ConstTensorView& view) {
  if (std::ssize(view.strides()) != view.shape().rank()) {
    throw_error("a view of shape {} has {}", to_string(view.shape()),
                count_of(std::ssize(view.strides()), "stride"));
  }
  if (view.raw() == nullptr && view.size() > 0)
    throw_error("a view of shape {} has a null pointer", to_string(view.shape()));
}

Tensor slice_to_host(const ConstTensorView& view, Index begin, Index count) {
  Backend& backend = idle_backend(view);
  Tensor slice(view.dtype(), {count});
  const auto width = static_cast<Index>(size_of(view.dtype()));
  const auto* const first = static_cast<const std::byte*>(view.raw());
  for_each_stretch(
      view.shape(), view.strides(), begin, count, [&](Index offset, Index done, Index length) {
        backend.download(&slice.bytes()[done * width], first + offset * width, length * width);
      });
  return slice;
}

}  // namespace detail

Tensor to_host(const ConstTensorView& view) {
  detail::Backend& backend = detail::idle_backend(view);
  Tensor tensor(view.dtype(), view.shape());
  if (view.size() == 0) return tensor;
  if (view.is_contiguous()) {
    backend.download(tensor.bytes().data(), view.raw(), tensor.bytes().size());
    return tensor;
  }
  const auto width = static_cast<Index>(size_of(view.dtype()));
  const auto* first = static_cast<const std::byte*>(view.raw());
  // One transfer with the gaps in it is far quicker than one for each stretch.
  std::vector<std::byte> with_gaps;
  if (!view.device().is_cpu()) {
    Index lowest = 0;
    Index highest = 0;
    for (int axis = 0; axis < view.shape().rank(); ++axis) {
      const Index reach = (view.shape()[axis] - 1) * view.strides()[axis];
      (reach < 0 ? lowest : highest) += reach;
    }
    with_gaps.resize((highest - lowest + 1) * width);
    backend.download(with_gaps.data(), first + lowest * width, with_gaps.size());
    first = with_gaps.data() - lowest * width;
  }
  detail::gather(first, width, view.shape(), view.strides(), 0, view.size(), tensor.bytes().data());
  return tensor;
}

std::ostream& operator<<(std::ostream& stream, const ConstTensorView& view) {
  return stream << view.dtype() << view.shape() << " on " << view.device();
}

}  // namespace gradcheck
