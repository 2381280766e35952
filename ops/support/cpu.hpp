// What the CPU kernels share. They compute in f32, or in f64 if any tensor is f64, and round once
// when they store, so each serves every dtype and every mix of them.
#pragma once

#include <algorithm>
#include <type_traits>

#include <Eigen/Core>

#include <gradcheck/op/op.hpp>

namespace gradcheck::ops {

template <class T>
using Vector = Eigen::Array<T, Eigen::Dynamic, 1>;
template <class T>
using Matrix = Eigen::Array<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// Below this many operations a loop is not worth a team of threads.
inline constexpr Index kParallelWork = 1 << 14;

void load(const ConstTensorView& view, float* values);
void load(const ConstTensorView& view, double* values);
void store(const float* values, const TensorView& view);
void store(const double* values, const TensorView& view);

template <class T>
Vector<T> load(const ConstTensorView& view) {
  Vector<T> values(view.size());
  load(view, values.data());
  return values;
}

template <class T>
Matrix<T> load(const ConstTensorView& view, Index rows, Index columns) {
  Matrix<T> values(rows, columns);
  load(view, values.data());
  return values;
}

/// An integer input of any width.
std::vector<Index> load_indices(const ConstTensorView& view);

/// Stores a Vector or a Matrix as an input's gradient, if that input gets one.
template <class Values>
void store_gradient(const Values& values, const BackwardCall& call, int input) {
  if (call.wants_gradient(input)) store(values.data(), call.gradient(input));
}

/// Eigen's own exp() stops short of 0, which a masked score has to give.
template <class Values>
auto exp_of(const Values& values) {
  return values.unaryExpr([](auto value) { return std::exp(value); });
}

bool needs_double(const ForwardCall& call);
bool needs_double(const BackwardCall& call);

/// Adds `Kernels::forward<T>` and `Kernels::backward<T>` to `op`, in all four dtypes.
template <class Kernels>
Op with_cpu_kernels(const Op& op) {
  const auto forward = [](const ForwardCall& call) {
    if (needs_double(call)) return Kernels::template forward<double>(call);
    Kernels::template forward<float>(call);
  };
  const auto backward = [](const BackwardCall& call) {
    if (needs_double(call)) return Kernels::template backward<double>(call);
    Kernels::template backward<float>(call);
  };
  return op.with_forward(float_dtypes(), Device::cpu(), forward)
      .with_backward(float_dtypes(), Device::cpu(), backward)
      .with_thread_safe_kernels();
}

}  // namespace gradcheck::ops
