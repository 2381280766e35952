// Turns a row-major position in one shape into a position in another tensor.
#pragma once

#include <vector>

#include "ops/support/cuda.cuh"

namespace gradcheck::ops::cuda {

class Strided {
 public:
  /// Leaves out axes of extent 1, and joins those that lie end to end.
  Strided(const std::vector<Index>& extents, const std::vector<Index>& strides) {
    for (Index axis = std::ssize(extents) - 1; axis >= 0; --axis) {
      if (extents[axis] == 1) continue;
      if (rank_ > 0 && strides[axis] == strides_[rank_ - 1] * extents_[rank_ - 1]) {
        extents_[rank_ - 1] *= extents[axis];
        continue;
      }
      if (rank_ == kMostAxes)
        throw Error("the CUDA kernels take at most 16 axes that cannot be joined");
      extents_[rank_] = extents[axis];
      strides_[rank_++] = strides[axis];
    }
  }

  /// From a position in `to`, the element of `from` that is broadcast to it.
  static Strided broadcast(const Shape& from, const Shape& to) {
    std::vector<Index> strides(to.rank());
    for (int axis = 0; axis < from.rank(); ++axis) {
      if (from[axis] != 1) strides[to.rank() - from.rank() + axis] = from.strides()[axis];
    }
    return {to.extents(), strides};
  }

  __device__ Index operator()(Index position) const {
    Index offset = 0;
    for (int axis = 0; axis < rank_; ++axis) {
      offset += position % extents_[axis] * strides_[axis];
      position /= extents_[axis];
    }
    return offset;
  }

 private:
  static constexpr int kMostAxes = 16;

  /// The innermost axis first.
  Index extents_[kMostAxes]{};
  Index strides_[kMostAxes]{};
  int rank_ = 0;
};

}  // namespace gradcheck::ops::cuda
