// What the CPU kernels that use Eigen share.
#pragma once

#include <algorithm>
#include <type_traits>

#include <Eigen/Core>

#include "ops/support/convert.hpp"
#include "ops/support/kernels.hpp"

namespace gradcheck::ops {

template <class T>
using Vector = Eigen::Array<T, Eigen::Dynamic, 1>;
template <class T>
using Matrix = Eigen::Array<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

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
  return with_cpu_kernels(op, kernels_of<Kernels>());
}

}  // namespace gradcheck::ops
