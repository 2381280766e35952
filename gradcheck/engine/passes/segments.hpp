// The elements that a pass visits. Private.
#pragma once

#include <climits>
#include <cmath>
#include <cstdint>

#include <gradcheck/core/host_device.hpp>
#include <gradcheck/core/shape.hpp>

namespace gradcheck::detail {

inline constexpr int kOctaveOfZero = INT_MIN;
inline constexpr int kAnyOctave = INT_MAX;

GRADCHECK_HOST_DEVICE inline int octave_of(double value) {
  const auto field = static_cast<int>(__builtin_bit_cast(std::uint64_t, value) >> 52U & 0x7ffU);
  if (field != 0) return field - 1023;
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

/// Consecutive places in a list.
struct Span {
  Index begin;
  Index size;
};

/// Sets of elements, numbered from `first`. Those that a pass writes to are disjoint. Pointers are
/// into the executor's memory.
struct Segments {
  /// One segment of consecutive elements.
  static Segments all(Index size) { return {.count = 1, .length = size}; }

  GRADCHECK_HOST_DEVICE Run operator[](Index segment) const {
    const Index block = directions == nullptr ? segment : directions[segment].block;
    const Index start = starts == nullptr ? origin + block * spacing : starts[block];
    if (are_members) {
      const Direction direction = directions[segment];
      return {start, offsets + direction.begin, direction.size()};
    }
    if (spans != nullptr) return {start, offsets + spans[block].begin, spans[block].size};
    return {start, offsets, start < 0 ? 0 : length};
  }

  Index first = 0;
  Index count = 0;
  /// That of the longest.
  Index length = 0;
  /// From one block's start to the next, and the first one's, if there are no `starts`.
  Index spacing = length;
  Index origin = 0;
  /// Per block: its first element, or -1 if it is empty.
  const Index* starts = nullptr;
  /// Per member of a block: its distance from the start. Null for consecutive members.
  const Index* offsets = nullptr;
  /// Per block: its own offsets among those. Null if all blocks have the same.
  const Span* spans = nullptr;
  /// Per segment. Null if the segments are the blocks.
  const Direction* directions = nullptr;
  /// A segment is its direction's members, and not the whole block.
  bool are_members = false;
  /// Segments this far apart lie in one block, so the host takes them while it is in the cache. It
  /// divides `count`, or is 0.
  Index period = 0;
};

}  // namespace gradcheck::detail
