// Cross-entropy with a block per row.
#include <limits>

#include "ops/loss/cross_entropy.hpp"
#include "ops/support/reduce.cuh"

namespace gradcheck::ops::cuda {

/// With one block.
template <class T>
__global__ void cross_entropy_count(Reader<Index> labels, Index rows, Index ignored, T* count) {
  T kept = 0;
  for (Index row = threadIdx.x; row < rows; row += blockDim.x)
    kept += labels[row] != ignored ? 1 : 0;
  kept = reduce_block(kept, Plus());
  if (threadIdx.x == 0) *count = kept;
}

template <class T>
struct CrossEntropyInputs {
  /// Counts the rows that are not ignored into `count`.
  CrossEntropyInputs(const KernelCall& call, const Scratch<double>& count)
      : logits(call.input(0)),
        labels(call.input(1)),
        rows(call.input(1).size()),
        classes(call.input(0).shape()[-1]),
        reduction(call.attrs()),
        kept(count.data()) {
    launch_blocks(cross_entropy_count<double>, 1, call.stream(), labels, rows, reduction.ignored,
                  count.data());
  }

  __device__ bool has_loss(Index label) const {
    return label != reduction.ignored && label >= 0 && label < classes;
  }
  /// What any other row gets: 0 if it is ignored, and NaN if its label is out of range.
  __device__ T filler(Index label) const {
    return label == reduction.ignored ? 0 : std::numeric_limits<T>::quiet_NaN();
  }

  /// The weights of a row, but for that of the class `left_out`.
  __device__ T sum_weights(Index row, T largest, Index left_out) const {
    T sum = 0;
    for (Index k = threadIdx.x; k < classes; k += blockDim.x) {
      if (k != left_out) sum += std::exp(logits[row * classes + k] - largest);
    }
    return reduce_block(sum, Plus());
  }

  Reader<T> logits;
  Reader<Index> labels;
  Index rows;
  Index classes;
  CrossEntropy reduction;
  const double* kept;
};

template <class T>
__global__ void cross_entropy_forward(CrossEntropyInputs<T> in, Writer<T> losses) {
  in.reduction.count(static_cast<Index>(*in.kept));
  for (Index row = blockIdx.x; row < in.rows; row += gridDim.x) {
    const Index start = row * in.classes;
    if (!in.has_loss(in.labels[row])) {
      if (threadIdx.x == 0) losses.set(row, in.filler(in.labels[row]));
      continue;
    }
    const T largest = largest_in_block(in.logits, start, in.classes, 1);
    const T total = in.sum_weights(row, largest, -1);
    if (threadIdx.x == 0)
      losses.set(row, in.reduction.loss(total, in.logits[start + in.labels[row]] - largest));
  }
}

template <class T>
__global__ void cross_entropy_backward(CrossEntropyInputs<T> in, Reader<T> upstream,
                                       Writer<T> gradient) {
  in.reduction.count(static_cast<Index>(*in.kept));
  for (Index row = blockIdx.x; row < in.rows; row += gridDim.x) {
    const Index start = row * in.classes;
    const Index label = in.labels[row];
    if (!in.has_loss(label)) {
      for (Index k = threadIdx.x; k < in.classes; k += blockDim.x)
        gradient.set(start + k, in.filler(label));
      continue;
    }
    const T largest = largest_in_block(in.logits, start, in.classes, 1);
    const T others = in.sum_weights(row, largest, label);
    const T total = others + std::exp(in.logits[start + label] - largest);
    for (Index k = threadIdx.x; k < in.classes; k += blockDim.x) {
      const T weight = k == label ? -others : std::exp(in.logits[start + k] - largest);
      gradient.set(start + k,
                   in.reduction.gradient(weight, total, upstream[in.reduction.output_of(row)]));
    }
  }
}

struct CrossEntropyKernels {
  template <class T>
  static void forward(const ForwardCall& call) {
    const Scratch<double> count(call, 1);
    const CrossEntropyInputs<T> in(call, count);
    const Writer<T> output(call.output(0));
    if (in.reduction.per_row)
      return launch_blocks(cross_entropy_forward<T>, in.rows, call.stream(), in, output);
    const Scratch<T> losses(call, in.rows);
    launch_blocks(cross_entropy_forward<T>, in.rows, call.stream(), in, Writer<T>(losses.view()));
    add_up(call, Reader<T>(losses.view()), row_sums(1, in.rows), output);
  }

  template <class T>
  static void backward(const BackwardCall& call) {
    const Scratch<double> count(call, 1);
    const CrossEntropyInputs<T> in(call, count);
    launch_blocks(cross_entropy_backward<T>, in.rows, call.stream(), in,
                  Reader<T>(call.upstream(0)), Writer<T>::gradient(call, 0));
  }
};

}  // namespace gradcheck::ops::cuda
