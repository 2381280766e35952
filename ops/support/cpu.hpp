// What the CPU kernels share: loading to f32 or f64, and storing.
#pragma once

#include <algorithm>
#include <type_traits>

#include <Eigen/Core>

#include "ops/support/kernels.hpp"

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

/// Adds `Kernels::forward<T>` and `Kernels::backward<T>` to `op`, in all four dtypes.
template <class Kernels>
Op with_cpu_kernels(const Op& op) {
  return with_kernels(op, Device::cpu(), kernels_of<Kernels>()).with_thread_safe_kernels();
}

}  // namespace gradcheck::ops
