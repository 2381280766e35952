// The arithmetic that softmax's kernels share. Values is a scalar or an Eigen array.
#pragma once

#include "ops/support/kernels.hpp"
#include "ops/support/lanes.hpp"

namespace gradcheck::ops {

struct Softmax {
  static Lanes lanes(const KernelCall& call) {
    return {call.input(0).shape(), call.attrs().integer("axis")};
  }

  /// `projection` is the lane's sum of upstream * y.
  template <class Values, class T>
  GRADCHECK_HOST_DEVICE static Values gradient(const Values& y, const Values& upstream,
                                               T projection) {
    return y * (upstream - projection);
  }
};

}  // namespace gradcheck::ops
