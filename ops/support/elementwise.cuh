// The CUDA kernels of elementwise ops. See function.hpp.
#pragma once

#include <optional>
#include <type_traits>

#include "ops/support/function.hpp"
#include "ops/support/strided.cuh"

namespace gradcheck::ops::cuda {

template <class F, class T>
__global__ void unary_forward(Reader<T> x, Writer<T> y, Index size) {
  for (Index i = thread_in_grid(); i < size; i += threads_in_grid()) y.set(i, F::value(x[i]));
}

template <class F, class T>
__global__ void unary_backward(Reader<T> x, Reader<T> y, Reader<T> upstream, Writer<T> gradient,
                               Index size) {
  for (Index i = thread_in_grid(); i < size; i += threads_in_grid())
    gradient.set(i, upstream[i] * F::slope(x[i], y[i]));
}

template <class F>
struct UnaryKernels {
  template <class T>
  static void forward(const ForwardCall& call) {
    const Index size = call.input(0).size();
    launch_threads(unary_forward<F, T>, size, call.stream(), Reader<T>(call.input(0)),
                   Writer<T>(call.output(0)), size);
  }

  template <class T>
  static void backward(const BackwardCall& call) {
    const Index size = call.input(0).size();
    launch_threads(unary_backward<F, T>, size, call.stream(), Reader<T>(call.input(0)),
                   Reader<T>(call.output(0)), Reader<T>(call.upstream(0)),
                   Writer<T>::gradient(call, 0), size);
  }
};

/// An input, read at the positions of the output.
template <class T>
struct Operand {
  Operand(const ConstTensorView& view, const Shape& output)
      : values(view), position(Strided::broadcast(view.shape(), output)) {}

  Reader<T> values;
  Strided position;
};

template <class F, class T>
__global__ void binary_forward(Operand<T> a, Operand<T> b, Writer<T> y, Index size) {
  for (Index i = thread_in_grid(); i < size; i += threads_in_grid()) {
    y.set(i, F::value(a.values[a.position(i)], b.values[b.position(i)]));
  }
}

/// Adds to `sums` for an input that is broadcast, and else writes `gradient`.
template <class F, class T>
__global__ void binary_backward(Operand<T> a, Operand<T> b, Reader<T> upstream, int input, T* sums,
                                Writer<T> gradient, Index size) {
  for (Index i = thread_in_grid(); i < size; i += threads_in_grid()) {
    const Index in_a = a.position(i);
    const Index in_b = b.position(i);
    const T term = upstream[i] * F::slopes(a.values[in_a], b.values[in_b])[input];
    if (sums == nullptr) {
      gradient.set(i, term);
    } else {
      atomicAdd(sums + (input == 0 ? in_a : in_b), term);
    }
  }
}

template <class F>
struct BinaryKernels {
  template <class T>
  static void forward(const ForwardCall& call) {
    const Shape shape = call.output(0).shape();
    launch_threads(binary_forward<F, T>, shape.size(), call.stream(),
                   Operand<T>(call.input(0), shape), Operand<T>(call.input(1), shape),
                   Writer<T>(call.output(0)), shape.size());
  }

  template <class T>
  static void backward(const BackwardCall& call) {
    const Shape shape = call.output(0).shape();
    for (const int input : {0, 1}) {
      if (!call.wants_gradient(input)) continue;
      const Writer<T> gradient(call.gradient(input));
      std::optional<Scratch<T>> sums;
      if (call.input(input).size() != shape.size()) sums.emplace(call, call.input(input).size());
      launch_threads(binary_backward<F, T>, shape.size(), call.stream(),
                     Operand<T>(call.input(0), shape), Operand<T>(call.input(1), shape),
                     Reader<T>(call.upstream(0)), input, sums ? sums->data() : nullptr, gradient,
                     shape.size());
      if (sums) sums->store(gradient);
    }
  }
};

template <class F>
using ElementwiseKernels = std::conditional_t<UnaryFunction<F>, UnaryKernels<F>, BinaryKernels<F>>;

}  // namespace gradcheck::ops::cuda
