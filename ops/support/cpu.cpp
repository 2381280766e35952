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

template <class Call>
bool has_f64_input_or_output(const Call& call) {
  bool found = false;
  for (int i = 0; i < call.input_count(); ++i) found |= call.input(i).dtype() == DType::F64;
  for (int i = 0; i < call.output_count(); ++i) found |= call.output(i).dtype() == DType::F64;
  return found;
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

bool needs_double(const ForwardCall& call) { return has_f64_input_or_output(call); }

bool needs_double(const BackwardCall& call) {
  for (int i = 0; i < call.input_count(); ++i) {
    if (call.wants_gradient(i) && call.gradient(i).dtype() == DType::F64) return true;
  }
  return has_f64_input_or_output(call);
}

}  // namespace gradcheck::ops
