// Softmax with a block per lane.
#include "ops/normalization/softmax.hpp"
#include "ops/support/reduce.cuh"

namespace gradcheck::ops::cuda {

template <class T>
__global__ void softmax_forward(Reader<T> x, Writer<T> y, Lanes lanes) {
  for (Index lane = blockIdx.x; lane < lanes.count; lane += gridDim.x) {
    const Index start = lanes.start(lane);
    const T largest = largest_in_block(x, start, lanes.length, lanes.stride);
    T sum = 0;
    for (Index k = threadIdx.x; k < lanes.length; k += blockDim.x)
      sum += std::exp(x[start + k * lanes.stride] - largest);
    sum = reduce_block(sum, Plus());
    for (Index k = threadIdx.x; k < lanes.length; k += blockDim.x) {
      const Index i = start + k * lanes.stride;
      y.set(i, std::exp(x[i] - largest) / sum);
    }
  }
}

template <class T>
__global__ void softmax_backward(Reader<T> y, Reader<T> upstream, Writer<T> gradient, Lanes lanes) {
  for (Index lane = blockIdx.x; lane < lanes.count; lane += gridDim.x) {
    const Index start = lanes.start(lane);
    T projection = 0;
    for (Index k = threadIdx.x; k < lanes.length; k += blockDim.x) {
      const Index i = start + k * lanes.stride;
      projection += upstream[i] * y[i];
    }
    projection = reduce_block(projection, Plus());
    for (Index k = threadIdx.x; k < lanes.length; k += blockDim.x) {
      const Index i = start + k * lanes.stride;
      gradient.set(i, Softmax::gradient(y[i], upstream[i], projection));
    }
  }
}

struct SoftmaxKernels {
  template <class T>
  static void forward(const ForwardCall& call) {
    if (call.input(0).size() == 0) return;
    const Lanes lanes = Softmax::lanes(call);
    launch_blocks(softmax_forward<T>, lanes.count, call.stream(), Reader<T>(call.input(0)),
                  Writer<T>(call.output(0)), lanes);
  }

  template <class T>
  static void backward(const BackwardCall& call) {
    if (call.input(0).size() == 0) return;
    const Lanes lanes = Softmax::lanes(call);
    launch_blocks(softmax_backward<T>, lanes.count, call.stream(), Reader<T>(call.output(0)),
                  Reader<T>(call.upstream(0)), Writer<T>::gradient(call, 0), lanes);
  }
};

}  // namespace gradcheck::ops::cuda
