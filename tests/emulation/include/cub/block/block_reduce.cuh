// CUB's block reduction, for the test device.
#pragma once

#include <array>
#include <limits>

#include <cuda_runtime.h>

namespace cub {

template <class T, int kThreads>
class BlockReduce {
 public:
  using TempStorage = std::array<T, kThreads>;

  explicit BlockReduce(TempStorage& storage) : storage_(storage) {}

  /// As in CUB, only thread 0 gets the result, and the storage needs a barrier before its next use.
  template <class Combine>
  T Reduce(T value, Combine combine) {
    storage_.at(threadIdx.x) = value;
    __syncthreads();
    if (threadIdx.x != 0 || blockDim.x != kThreads) return std::numeric_limits<T>::quiet_NaN();
    for (int half = kThreads / 2; half > 0; half /= 2) {
      for (int i = 0; i < half; ++i) storage_[i] = combine(storage_[i], storage_[i + half]);
    }
    return storage_[0];
  }

 private:
  TempStorage& storage_;
};

}  // namespace cub
