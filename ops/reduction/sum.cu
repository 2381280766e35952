// A sum by blocks, and its gradient, which is a broadcast.
#include "ops/support/reduce.cuh"
#include "ops/support/shapes.hpp"

namespace gradcheck::ops::cuda {

template <class T>
__global__ void sum_backward(Reader<T> upstream, Strided target, Writer<T> gradient, Index size) {
  for (Index i = thread_in_grid(); i < size; i += threads_in_grid())
    gradient.set(i, upstream[target(i)]);
}

struct SumKernels {
  template <class T>
  static void forward(const ForwardCall& call) {
    const Shape shape = call.input(0).shape();
    const Groups sums = Groups::of(shape, reduced_shape(shape, call.attrs(), true));
    add_up(call, Reader<T>(call.input(0)), sums, Writer<T>(call.output(0)));
  }

  template <class T>
  static void backward(const BackwardCall& call) {
    const Shape shape = call.input(0).shape();
    launch_threads(sum_backward<T>, shape.size(), call.stream(), Reader<T>(call.upstream(0)),
                   Strided::broadcast(reduced_shape(shape, call.attrs(), true), shape),
                   Writer<T>::gradient(call, 0), shape.size());
  }
};

}  // namespace gradcheck::ops::cuda
