// The passes around an evaluation: moving the inputs, and subtracting the outputs. Private.
#pragma once

#include <gradcheck/core/random.hpp>
#include <gradcheck/engine/passes/coordinates.hpp>
#include <gradcheck/engine/passes/values.hpp>

namespace gradcheck::detail::pass {

/// Turns distances into the values that they lead to.
struct Displace {
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i) const {
    const double value = values[i];
    const double distance = distances[i];
    // A move that rounding absorbed would pass for a zero derivative. This is just over half a
    // step.
    const double least = std::isinf(value) ? 0 : 0x1.0001p-53 * std::abs(value);
    const double moved = value + std::copysign(std::max(std::abs(distance), least), distance);
    distances[i] = distance == 0 ? value : moved;
  }

  const double* values;
  double* distances;
};

/// Turns outputs into upstream * (output - base), and counts those that are not zero. Subtracting
/// before any sum keeps the noise of outputs that did not move out of it.
struct WeighChanges {
  using Result = Sum;
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index j, Sum& moved) const {
    const double weighted = upstream[j] * (outputs[j] - base[j]);
    // Infinities that count for nothing make NaNs.
    const bool is_void = std::isnan(weighted) && (upstream[j] == 0 || outputs[j] == base[j]);
    outputs[j] = is_void ? 0 : weighted;
    moved.value += outputs[j] != 0 ? 1 : 0;
  }

  const double* upstream;
  const double* base;
  double* outputs;
};

/// Moves each value by about `relative` of itself. A negative one gives the opposite moves.
struct Shift {
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i) const {
    shifted[i] = x.values[i];
    if (!std::isfinite(x.values[i])) return;
    // Unequal sizes, or two close values would move as one, which a norm does not notice.
    const double size = (0.5 + random.uniform(i)) * std::abs(relative * x.values[i]);
    // A quarter of the room leaves enough for the steps that are then taken from here.
    shifted[i] += random.sign(i) * std::copysign(std::min(size, x.room_both_ways(i) / 4), relative);
  }

  Coordinates x;
  Random random;
  double relative;
  double* shifted;
};

struct Axis {
  GRADCHECK_HOST_DEVICE Index index_of(Index position) const {
    const Index line = stride == 1 ? position : position / stride;
    return line < extent ? line : line % extent;
  }

  Index extent = 1;
  Index stride = 1;
};

/// Some of the slices along one axis of a tensor.
struct Slices {
  GRADCHECK_HOST_DEVICE bool has(Index position) const {
    return chosen == nullptr || chosen[axis.index_of(position)] != 0;
  }

  /// Per index of the axis. Null for all of them.
  const std::uint8_t* chosen = nullptr;
  Axis axis{};
};

/// Random distances inside the domain, for the elements of some slices.
struct Nudge {
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i) const {
    const double side = x.inward(i, random.sign(i));
    const double length = std::min(spacing * x.reach(i), x.room(i, side) / 4);
    distances[i] = slices.has(i) ? side * (1 + random.uniform(i)) * length : 0;
  }

  Coordinates x;
  Slices slices;
  Random random;
  double spacing;
  double* distances;
};

/// Writes whether each element is chosen, at random.
struct Toss {
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i) const {
    chosen[i] = random.bits(i) & 1U;
  }

  Random random;
  std::uint8_t* chosen;
};

struct CountMovedOutside {
  using Result = Sum;
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index j, Sum& strays) const {
    const int is_outside = slices.has(j) ? 0 : 1;
    strays.value += change[j] != 0 ? is_outside : 0;
  }

  const double* change;
  Slices slices;
};

/// From the first index of an axis to the last, or empty.
struct IndexRange {
  GRADCHECK_HOST_DEVICE void merge(const IndexRange& other) {
    first = std::min(first, other.first);
    last = std::max(last, other.last);
  }

  Index first = INT64_MAX;
  Index last = -1;
};

struct FindMovedRange {
  using Result = IndexRange;
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index j, IndexRange& range) const {
    if (change[j] != 0) range.merge({axis.index_of(j), axis.index_of(j)});
  }

  const double* change;
  Axis axis;
};

/// Among the outputs that have an upstream gradient, as does the next.
struct FindNonFiniteOutputs {
  using Result = Found;
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index j, Found& found) const {
    found.add_if(upstream[j] != 0 && !std::isfinite(outputs[j]), j);
  }

  const double* upstream;
  const double* outputs;
};

/// Weighted changes above `relative` of the output, or of `size` if that is larger.
struct FindChanges {
  using Result = Found;
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index j, Found& found) const {
    const double scale = std::abs(upstream[j]) * std::max(size, std::abs(outputs[j]));
    found.add_if(change[j] != 0 && !(std::abs(change[j]) <= relative * scale), j);
  }

  const double* upstream;
  const double* outputs;
  const double* change;
  double size;
  double relative;
};

/// Values that are off by more than `relative` of the expected one, or of `size` if that is larger.
struct FindUnlike {
  using Result = Found;
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index j, Found& found) const {
    const double allowed = relative * std::max(size, std::abs(expected[j]));
    found.add_if(actual[j] != expected[j] &&
                     !(std::abs(actual[j] - expected[j]) <= allowed && std::isfinite(allowed)),
                 j);
  }

  const double* actual;
  const double* expected;
  double size;
  double relative;
};

}  // namespace gradcheck::detail::pass
