// A shape seen as lanes along one axis.
#pragma once

#include <gradcheck/core/host_device.hpp>
#include <gradcheck/core/shape.hpp>

namespace gradcheck::ops {

struct Lanes {
  Lanes(const Shape& shape, Index axis)
      : count(shape.without_axis(axis).size()), length(shape[axis]) {
    for (int later = shape.resolve_axis(axis) + 1; later < shape.rank(); ++later)
      stride *= shape[later];
  }

  /// The row-major position of a lane's first element.
  GRADCHECK_HOST_DEVICE Index start(Index lane) const {
    return lane / stride * length * stride + lane % stride;
  }

  Index count;
  Index length;
  Index stride = 1;
};

}  // namespace gradcheck::ops
