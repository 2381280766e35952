// Layer norm with a block per row. The parameters' gradients are summed with atomics.
#include "ops/normalization/layer_norm.hpp"
#include "ops/support/reduce.cuh"

namespace gradcheck::ops::cuda {

template <class T>
__global__ void layer_norm_forward(Reader<T> x, Reader<T> weight, Reader<T> bias, double eps,
                                   Writer<T> y, Writer<T> means, Writer<T> rstds, Index rows,
                                   Index width) {
  for (Index row = blockIdx.x; row < rows; row += gridDim.x) {
    const Index start = row * width;
    double sum = 0;
    for (Index k = threadIdx.x; k < width; k += blockDim.x) sum += x[start + k];
    const double mean = reduce_block(sum, Plus()) / static_cast<double>(width);
    double squares = 0;
    for (Index k = threadIdx.x; k < width; k += blockDim.x) {
      const double centred = x[start + k] - mean;
      squares += centred * centred;
    }
    const auto norm =
        LayerNorm<T>::of(mean, reduce_block(squares, Plus()) / static_cast<double>(width), eps);
    for (Index k = threadIdx.x; k < width; k += blockDim.x)
      y.set(start + k, static_cast<T>(x[start + k] - mean) * norm.rstd * weight[k] + bias[k]);
    if (threadIdx.x == 0) {
      means.set(row, norm.mean);
      rstds.set(row, norm.rstd);
    }
  }
}

template <class T>
struct LayerNormInputs {
  explicit LayerNormInputs(const BackwardCall& call)
      : x(call.input(0)),
        weight(call.input(1)),
        means(call.saved("mean")),
        rstds(call.saved("rstd")),
        upstream(call.upstream(0)),
        rows(call.saved("mean").size()),
        width(call.input(1).size()) {}

  __device__ LayerNorm<T> norm(Index row) const { return {means[row], rstds[row]}; }

  Reader<T> x;
  Reader<T> weight;
  Reader<T> means;
  Reader<T> rstds;
  Reader<T> upstream;
  Index rows;
  Index width;
};

template <class T>
__global__ void layer_norm_input_gradient(LayerNormInputs<T> in, Writer<T> gradient) {
  for (Index row = blockIdx.x; row < in.rows; row += gridDim.x) {
    const Index start = row * in.width;
    const LayerNorm<T> norm = in.norm(row);
    T offset = 0;
    T projection = 0;
    for (Index k = threadIdx.x; k < in.width; k += blockDim.x) {
      const T scaled = in.upstream[start + k] * in.weight[k];
      offset += scaled;
      projection += scaled * norm.normalise(in.x[start + k]);
    }
    offset = reduce_block(offset, Plus()) / static_cast<T>(in.width);
    projection = reduce_block(projection, Plus()) / static_cast<T>(in.width);
    for (Index k = threadIdx.x; k < in.width; k += blockDim.x) {
      const T scaled = in.upstream[start + k] * in.weight[k];
      gradient.set(start + k,
                   norm.gradient(scaled, norm.normalise(in.x[start + k]), offset, projection));
    }
  }
}

/// A thread takes one column of every `bands`-th row.
template <class T>
__global__ void layer_norm_parameter_gradients(LayerNormInputs<T> in, Index bands, T* weight_sums,
                                               T* bias_sums) {
  for (Index i = thread_in_grid(); i < bands * in.width; i += threads_in_grid()) {
    const Index k = i % in.width;
    T of_weight = 0;
    T of_bias = 0;
    for (Index row = i / in.width; row < in.rows; row += bands) {
      const T upstream = in.upstream[row * in.width + k];
      of_weight += upstream * in.norm(row).normalise(in.x[row * in.width + k]);
      of_bias += upstream;
    }
    atomicAdd(weight_sums + k, of_weight);
    atomicAdd(bias_sums + k, of_bias);
  }
}

struct LayerNormKernels {
  template <class T>
  static void forward(const ForwardCall& call) {
    if (call.input(0).size() == 0) return;
    const Index rows = call.saved("mean").size();
    launch_blocks(layer_norm_forward<T>, rows, call.stream(), Reader<T>(call.input(0)),
                  Reader<T>(call.input(1)), Reader<T>(call.input(2)), call.attrs().number("eps"),
                  Writer<T>(call.output(0)), Writer<T>(call.saved("mean")),
                  Writer<T>(call.saved("rstd")), rows, call.input(1).size());
  }

  template <class T>
  static void backward(const BackwardCall& call) {
    constexpr Index kRowsPerThread = 64;
    const LayerNormInputs<T> in(call);
    if (in.width == 0) return;
    launch_blocks(layer_norm_input_gradient<T>, in.rows, call.stream(), in,
                  Writer<T>::gradient(call, 0));
    const Scratch<T> weight_sums(call, in.width);
    const Scratch<T> bias_sums(call, in.width);
    const Index bands = (in.rows + kRowsPerThread - 1) / kRowsPerThread;
    launch_threads(layer_norm_parameter_gradients<T>, bands * in.width, call.stream(), in, bands,
                   weight_sums.data(), bias_sums.data());
    weight_sums.store(Writer<T>::gradient(call, 1));
    bias_sums.store(Writer<T>::gradient(call, 2));
  }
};

}  // namespace gradcheck::ops::cuda
