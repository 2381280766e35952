#include "ops/support/strided.hpp"

#include <gradcheck/core/error.hpp>

namespace gradcheck::ops {

Strided::Strided(const std::vector<Index>& extents, const std::vector<Index>& strides) {
  for (Index axis = std::ssize(extents) - 1; axis >= 0; --axis) {
    if (extents[axis] == 1) continue;
    if (rank_ > 0 && strides[axis] == strides_[rank_ - 1] * extents_[rank_ - 1]) {
      extents_[rank_ - 1] *= extents[axis];
      continue;
    }
    if (rank_ == kMostAxes) throw Error("the kernels take at most 16 axes that cannot be joined");
    extents_[rank_] = extents[axis];
    strides_[rank_++] = strides[axis];
  }
}

Strided Strided::broadcast(const Shape& from, const Shape& to) {
  std::vector<Index> strides(to.rank());
  for (int axis = 0; axis < from.rank(); ++axis) {
    if (from[axis] != 1) strides[to.rank() - from.rank() + axis] = from.strides()[axis];
  }
  return {to.extents(), strides};
}

}  // namespace gradcheck::ops
