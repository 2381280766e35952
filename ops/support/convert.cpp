#include "ops/support/convert.hpp"

#include <algorithm>

#include "ops/support/strided.hpp"

namespace gradcheck::ops {

namespace {

template <class T, class To>
void load_from(const ConstTensorView& view, To* values) {
  const T* const data = view.data<T>();
  const Strided position(view.shape().extents(), view.strides());
  const Index size = view.size();
  for (Index i = 0; i < size; ++i)
    values[i] = static_cast<To>(data[position(i)]);  // NOLINT(bugprone-signed-char-misuse)
}

template <class T, class From>
void store_to(const From* values, const TensorView& view) {
  std::transform(values, values + view.size(), view.data<T>(),
                 [](From value) { return static_cast<T>(value); });
}

template <class To>
void load_as(const ConstTensorView& view, To* values) {
  dispatch(view.dtype(), [&]<class T>(T) { load_from<T>(view, values); });
}

template <class From>
void store_from(const From* values, const TensorView& view) {
  dispatch_any_float(view.dtype(), [&]<class T>(T) { store_to<T>(values, view); });
}

}  // namespace

void load(const ConstTensorView& view, float* values) { load_as(view, values); }
void load(const ConstTensorView& view, double* values) { load_as(view, values); }
void store(const float* values, const TensorView& view) { store_from(values, view); }
void store(const double* values, const TensorView& view) { store_from(values, view); }

void load(const ConstTensorView& view, std::complex<double>* values) {
  if (view.dtype() == DType::C128) return load_from<std::complex<double>>(view, values);
  if (view.dtype() == DType::C64) return load_from<std::complex<float>>(view, values);
  std::vector<double> parts(view.size());
  load(view, parts.data());
  std::copy(parts.begin(), parts.end(), values);
}

void store(const std::complex<double>* values, const TensorView& view) {
  if (view.dtype() == DType::C128) return store_to<std::complex<double>>(values, view);
  if (view.dtype() == DType::C64) return store_to<std::complex<float>>(values, view);
  std::vector<double> parts(view.size());
  for (Index i = 0; i < view.size(); ++i) parts[i] = values[i].real();
  store(parts.data(), view);
}

std::vector<Index> load_indices(const ConstTensorView& view) {
  std::vector<Index> indices(view.size());
  load_as(view, indices.data());
  return indices;
}

}  // namespace gradcheck::ops
