// The references and CPU kernels of elementwise ops. See function.hpp.
#pragma once

#include "ops/support/cpu.hpp"
#include "ops/support/function.hpp"

namespace gradcheck::ops {

template <class F>
struct UnaryKernels {
  template <class T>
  static void forward(const ForwardCall& call) {
    Vector<T> x = load<T>(call.input(0));
#pragma omp parallel for if (x.size() > kParallelWork)
    for (Index i = 0; i < x.size(); ++i) x[i] = F::value(x[i]);
    store(x.data(), call.output(0));
  }

  template <class T>
  static void backward(const BackwardCall& call) {
    const Vector<T> x = load<T>(call.input(0));
    const Vector<T> y = load<T>(call.output(0));
    Vector<T> gradient = load<T>(call.upstream(0));
#pragma omp parallel for if (x.size() > kParallelWork)
    for (Index i = 0; i < x.size(); ++i) gradient[i] *= F::slope(x[i], y[i]);
    store_gradient(gradient, call, 0);
  }
};

template <class F>
Op unary_op(const std::string& name) {
  return with_cpu_kernels<UnaryKernels<F>>(
      Op(name)
          .with_input("x")
          .with_elementwise_reference([](const auto& x) { return F::value(x); })
          .with_example({{}})
          .with_example({{7, 29}}));
}

template <class F>
struct BinaryKernels {
  template <class T>
  static void forward(const ForwardCall& call) {
    const Shape shape = call.output(0).shape();
    Vector<T> a = load_broadcast<T>(call.input(0), shape);
    const Vector<T> b = load_broadcast<T>(call.input(1), shape);
#pragma omp parallel for if (a.size() > kParallelWork)
    for (Index i = 0; i < a.size(); ++i) a[i] = F::value(a[i], b[i]);
    store(a.data(), call.output(0));
  }

  template <class T>
  static void backward(const BackwardCall& call) {
    const Shape shape = call.output(0).shape();
    const Vector<T> a = load_broadcast<T>(call.input(0), shape);
    const Vector<T> b = load_broadcast<T>(call.input(1), shape);
    const Vector<T> upstream = load<T>(call.upstream(0));
    for (const int input : {0, 1}) {
      const std::vector<Index> positions = broadcast_positions(call.input(input).shape(), shape);
      Vector<T> gradient = Vector<T>::Zero(call.input(input).size());
      // Threads would race on an element that is broadcast.
#pragma omp parallel for if (a.size() > kParallelWork && gradient.size() == a.size())
      for (Index i = 0; i < a.size(); ++i) {
        gradient[positions[i]] += upstream[i] * F::slopes(a[i], b[i])[input];
      }
      store_gradient(gradient, call, input);
    }
  }

 private:
  template <class T>
  static Vector<T> load_broadcast(const ConstTensorView& view, const Shape& shape) {
    return load<T>(view)(broadcast_positions(view.shape(), shape));
  }
};

template <class F>
Op binary_op(const std::string& name) {
  return with_cpu_kernels<BinaryKernels<F>>(
      Op(name)
          .with_input("a")
          .with_input("b")
          .with_elementwise_reference([](const auto& a, const auto& b) { return F::value(a, b); })
          .with_example({{7, 29}, {7, 29}})
          .with_example({{3, 1, 17}, {5, 1}})
          .with_example({{}, {37}}));
}

template <class F>
Op elementwise_op(const std::string& name) {
  Op op(name);
  if constexpr (UnaryFunction<F>) {
    op = unary_op<F>(name);
  } else {
    op = binary_op<F>(name);
  }
  if constexpr (requires { F::declare(op); }) op = F::declare(op);
  return op;
}

}  // namespace gradcheck::ops
