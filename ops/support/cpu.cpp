#include "ops/support/cpu.hpp"

namespace gradcheck::ops {
namespace {

template <class To>
void load_as(const ConstTensorView& view, To* values) {
  dispatch(view.dtype(), [&]<class T>(T) {
    const T* const data = view.data<T>();
    std::transform(data, data + view.size(), values,
                   [](T value) { return static_cast<To>(value); });
  });
}

template <class From>
void store_from(const From* values, const TensorView& view) {
  dispatch_float(view.dtype(), [&]<class T>(T) {
    std::transform(values, values + view.size(), view.data<T>(),
                   [](From value) { return static_cast<T>(value); });
  });
}

}  // namespace

void load(const ConstTensorView& view, float* values) { load_as(view, values); }
void load(const ConstTensorView& view, double* values) { load_as(view, values); }
void store(const float* values, const TensorView& view) { store_from(values, view); }
void store(const double* values, const TensorView& view) { store_from(values, view); }

std::vector<Index> load_indices(const ConstTensorView& view) {
  std::vector<Index> indices(view.size());
  load_as(view, indices.data());
  return indices;
}

}  // namespace gradcheck::ops
