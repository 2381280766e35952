// An input's elements, with the room that each has to move. Private.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include <gradcheck/core/host_device.hpp>
#include <gradcheck/core/shape.hpp>

namespace gradcheck::detail {

struct Coordinates {
  /// How far an element can move up (side 1) or down (side -1) and stay inside the domain.
  GRADCHECK_HOST_DEVICE double room(Index element, double side) const {
    const double value = values[element];
    // Given values may lie outside the bounds, which then do not describe the op.
    if (!(value >= lower && value <= upper) || std::isinf(value)) return HUGE_VAL;
    // A branch on a random side would be guessed wrong half of the time.
    const std::array<double, 2> rooms{value - lower, upper - value};
    return rooms[side > 0 ? 1 : 0];
  }

  GRADCHECK_HOST_DEVICE double room_both_ways(Index element) const {
    return std::min(room(element, 1), room(element, -1));
  }

  /// The length that an element's steps are measured against.
  GRADCHECK_HOST_DEVICE double reach(Index element) const {
    return std::isfinite(values[element]) ? std::max(std::abs(values[element]), least_reach)
                                          : typical;
  }

  /// `side`, unless the domain's edge is close on that side and the other has more room.
  GRADCHECK_HOST_DEVICE double inward(Index element, double side) const {
    const double ahead = room(element, side);
    return ahead < reach(element) / 16 && ahead < room(element, -side) ? -side : side;
  }

  /// In the executor's memory.
  const double* values;
  double lower;
  double upper;
  /// The typical magnitude of the values, or 1 if they are all zero.
  double typical;
  /// The same, unless many values are far smaller.
  double least_reach;
};

/// The sign to give an element's weight.
struct Orientation {
  GRADCHECK_HOST_DEVICE double operator()(Index element, double wished) const {
    return x.inward(element, forced_side == 0 ? wished : forced_side);
  }

  Coordinates x;
  /// That of a one-sided stencil, or 0.
  double forced_side;
};

}  // namespace gradcheck::detail
