// Turns a row-major position in one shape into a position in another tensor.
#pragma once

#include <vector>

#include <gradcheck/core/host_device.hpp>
#include <gradcheck/core/shape.hpp>

namespace gradcheck::ops {

class Strided {
 public:
  /// Leaves out axes of extent 1, and joins those that lie end to end.
  Strided(const std::vector<Index>& extents, const std::vector<Index>& strides);

  /// From a position in `to`, the element of `from` that is broadcast to it.
  static Strided broadcast(const Shape& from, const Shape& to);

  GRADCHECK_HOST_DEVICE Index operator()(Index position) const {
    Index offset = 0;
    int axis = 0;
    for (; axis + 1 < rank_; ++axis) {
      offset += position % extents_[axis] * strides_[axis];
      position /= extents_[axis];
    }
    return offset + position * strides_[axis];
  }

 private:
  static constexpr int kMostAxes = 16;

  /// The innermost axis first.
  Index extents_[kMostAxes]{};
  Index strides_[kMostAxes]{};
  int rank_ = 0;
};

}  // namespace gradcheck::ops
