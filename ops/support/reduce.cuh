// Sums and maxima on the GPU. Their order is fixed, so a forward kernel gives the same bits on
// every call, which finite differences rely on to see what did not move.
#pragma once

#include <cub/block/block_reduce.cuh>

#include "ops/support/cuda.cuh"
#include "ops/support/groups.hpp"

namespace gradcheck::ops::cuda {

struct Plus {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Larger {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a < b ? b : a;
  }
};

/// Every thread of the block must call it, and each gets the result.
template <class T, class Combine>
__device__ T reduce_block(T value, Combine combine) {
  using BlockReduce = cub::BlockReduce<T, kThreads>;
  __shared__ typename BlockReduce::TempStorage storage;
  __shared__ T shared;
  const T total = BlockReduce(storage).Reduce(value, combine);
  if (threadIdx.x == 0) shared = total;
  __syncthreads();
  const T result = shared;
  __syncthreads();  // Before the next call writes either again.
  return result;
}

/// The largest of `length` elements that lie `stride` apart.
template <class T>
__device__ T largest_in_block(const Reader<T>& x, Index start, Index length, Index stride) {
  T largest = x[start];
  for (Index k = threadIdx.x; k < length; k += blockDim.x)
    largest = Larger()(largest, x[start + k * stride]);
  return reduce_block(largest, Larger());
}

/// Each sum is cut into `parts`, which are written side by side.
template <class T>
__global__ void sum_parts(Reader<T> x, Groups sums, Index parts, Writer<T> out) {
  for (Index part = blockIdx.x; part < sums.count * parts; part += gridDim.x) {
    const Index start = sums.start(part / parts);
    T sum = 0;
    for (Index k = part % parts * blockDim.x + threadIdx.x; k < sums.length;
         k += parts * blockDim.x) {
      sum += x[start + sums.offset(k)];
    }
    sum = reduce_block(sum, Plus());
    if (threadIdx.x == 0) out.set(part, sum);
  }
}

/// Sums of `length` consecutive elements each.
inline Groups row_sums(Index count, Index length) {
  return {count, length, Strided({count}, {length}), Strided({length}, {1})};
}

template <class T>
void add_up(const KernelCall& call, const Reader<T>& x, const Groups& sums, const Writer<T>& out) {
  constexpr Index kPerBlock = Index{64} * kThreads;
  const Index parts = (sums.length + kPerBlock - 1) / kPerBlock;
  if (parts <= 1)
    return launch_blocks(sum_parts<T>, sums.count, call.stream(), x, sums, Index{1}, out);
  const Scratch<T> partial(call, sums.count * parts);
  launch_blocks(sum_parts<T>, sums.count * parts, call.stream(), x, sums, parts,
                Writer<T>(partial.view()));
  add_up(call, Reader<T>(partial.view()), row_sums(sums.count, parts), out);
}

}  // namespace gradcheck::ops::cuda
