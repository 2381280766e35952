// A sum by blocks, and its gradient, which is a broadcast.
#include "ops/reduction/sum.hpp"
#include "ops/support/reduce.cuh"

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
    const Shape kept = reduced_shape(shape, call.attrs(), true);
    std::vector<Index> summed = shape.extents();
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (kept[axis] != 1) summed[axis] = 1;
    }
    const Sums sums{kept.size(), Shape(summed).size(), Strided(kept.extents(), shape.strides()),
                    Strided(summed, shape.strides())};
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
