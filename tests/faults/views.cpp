#include "tests/faults/views.hpp"

#include <algorithm>

namespace gradcheck::testing::faults {
namespace {

Index parts_of(DType dtype) { return is_complex(dtype) ? 2 : 1; }

Index place_of(const ConstTensorView& view, Index position) {
  const std::vector<Index> coordinates = view.shape().coordinates(position);
  Index place = 0;
  for (int axis = 0; axis < view.shape().rank(); ++axis)
    place += coordinates[axis] * view.strides()[axis];
  return place;
}

}  // namespace

Values load(const ConstTensorView& view) {
  const Index parts = parts_of(view.dtype());
  return dispatch(real_dtype(view.dtype()), [&]<class T>(T) {
    const T* const data = static_cast<const T*>(view.raw());
    if (view.is_contiguous()) return Values(data, data + view.size() * parts);
    Values values;
    for (Index i = 0; i < view.size(); ++i)
      std::copy_n(data + place_of(view, i) * parts, parts, std::back_inserter(values));
    return values;
  });
}

void store(const Values& values, const TensorView& view) {
  if (std::ssize(values) > view.size() * parts_of(view.dtype()))
    throw Error("there are more values than the view holds");
  dispatch_float(real_dtype(view.dtype()), [&]<class T>(T) {
    std::copy(values.begin(), values.end(), static_cast<T*>(view.raw()));
  });
}

TensorView writable(const ConstTensorView& view) {
  return {const_cast<void*>(view.raw()), view.dtype(), view.device(), view.shape(), view.strides()};
}

ConstTensorView as_contiguous(const ConstTensorView& view) {
  return {view.raw(), view.dtype(), view.device(), view.shape()};
}

}  // namespace gradcheck::testing::faults
