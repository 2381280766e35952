// A gather, and a scatter with atomics, since rows repeat.
#include "ops/support/cuda.cuh"

namespace gradcheck::ops::cuda {

template <class T>
__global__ void embedding_forward(Reader<T> weight, Reader<Index> indices, Writer<T> rows,
                                  Index size, Index width) {
  for (Index i = thread_in_grid(); i < size; i += threads_in_grid())
    rows.set(i, weight[indices[i / width] * width + i % width]);
}

template <class T>
__global__ void embedding_backward(Reader<T> upstream, Reader<Index> indices, T* sums, Index size,
                                   Index width) {
  for (Index i = thread_in_grid(); i < size; i += threads_in_grid()) {
    atomicAdd(sums + indices[i / width] * width + i % width, upstream[i]);
  }
}

struct EmbeddingKernels {
  template <class T>
  static void forward(const ForwardCall& call) {
    const Index size = call.output(0).size();
    launch_threads(embedding_forward<T>, size, call.stream(), Reader<T>(call.input(0)),
                   Reader<Index>(call.input(1)), Writer<T>(call.output(0)), size,
                   call.input(0).shape()[1]);
  }

  template <class T>
  static void backward(const BackwardCall& call) {
    const Index size = call.upstream(0).size();
    const Scratch<T> sums(call, call.input(0).size());
    launch_threads(embedding_backward<T>, size, call.stream(), Reader<T>(call.upstream(0)),
                   Reader<Index>(call.input(1)), sums.data(), size, call.input(0).shape()[1]);
    sums.store(Writer<T>::gradient(call, 0));
  }
};

}  // namespace gradcheck::ops::cuda
