// The elements that a pass visits. Private.
#pragma once

#include <climits>
#include <cmath>

#include <gradcheck/core/host_device.hpp>
#include <gradcheck/core/shape.hpp>

namespace gradcheck::detail {

inline constexpr int kOctaveOfZero = INT_MIN;
inline constexpr int kAnyOctave = INT_MAX;

GRADCHECK_HOST_DEVICE inline int octave_of(double value) {
  return value == 0 ? kOctaveOfZero : std::ilogb(value);
}

/// Numbers the octaves of double from 0, which is that of zero.
inline constexpr int kOctaveSlots = 2099;
GRADCHECK_HOST_DEVICE inline int octave_slot(int exponent) {
  return exponent == kOctaveOfZero ? 0 : exponent + 1075;
}

/// The members of a block that move together: those from `begin` to `end` of some order.
struct Direction {
  GRADCHECK_HOST_DEVICE Index size() const { return end - begin; }

  Index block;
  Index begin;
  Index end;
  /// Only the members whose gradient, by the kernel, lies in this octave.
  int octave = kAnyOctave;
};

/// The elements of one segment.
struct Run {
  GRADCHECK_HOST_DEVICE Index operator[](Index member) const {
    return start + (offsets == nullptr ? member : offsets[member]);
  }

  Index start;
  const Index* offsets;
  Index size;
};

/// Disjoint sets of elements, numbered from `first`. Pointers are into the executor's memory.
struct Segments {
  /// One segment of consecutive elements.
  static Segments all(Index size) { return {.count = 1, .length = size}; }

  GRADCHECK_HOST_DEVICE Run operator[](Index segment) const {
    if (directions != nullptr) {
      const Direction direction = directions[segment];
      return {starts[direction.block], offsets + direction.begin, direction.size()};
    }
    const Index start = starts == nullptr ? segment * length : starts[segment];
    return {start, offsets, start < 0 ? 0 : length};
  }

  Index first = 0;
  Index count = 0;
  /// That of the longest.
  Index length = 0;
  /// Per block: its first element, or -1 if it is empty. Null for blocks that lie end to end.
  const Index* starts = nullptr;
  /// Per member of a block: its distance from the start. Null for consecutive members.
  const Index* offsets = nullptr;
  /// Per segment. Null if the segments are the blocks.
  const Direction* directions = nullptr;
};

}  // namespace gradcheck::detail
