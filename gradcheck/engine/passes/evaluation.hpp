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
    double sum = distance == 0 ? value : value + distance;
    // A move that rounding absorbed would pass for a zero derivative.
    if (sum == value && distance != 0 && !std::isinf(value)) {
      sum = std::nextafter(value, std::copysign(HUGE_VAL, distance));
    }
    distances[i] = sum;
  }

  const double* values;
  double* distances;
};

/// Turns outputs into upstream * (output - base). Subtracting before any sum keeps the noise of
/// outputs that did not move out of it.
struct WeighChanges {
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index j) const {
    const bool counts = upstream[j] != 0 && outputs[j] != base[j];
    outputs[j] = counts ? upstream[j] * (outputs[j] - base[j]) : 0;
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

/// Some of the slices along one axis of a tensor.
struct Slices {
  GRADCHECK_HOST_DEVICE bool has(Index position) const {
    return chosen == nullptr || chosen[position / stride % extent] != 0;
  }

  /// Per index of the axis. Null for all of them.
  const std::uint8_t* chosen = nullptr;
  Index extent = 1;
  Index stride = 1;
};

/// Random distances inside the domain, for the elements of some slices.
struct Nudge {
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i) const {
    distances[i] = 0;
    if (!slices.has(i)) return;
    const double side = x.inward(i, random.sign(i));
    const double length = std::min(spacing * x.reach(i), x.room(i, side) / 4);
    distances[i] = side * (1 + random.uniform(i)) * length;
  }

  Coordinates x;
  Slices slices;
  Random random;
  double spacing;
  double* distances;
};

struct FindMovedOutside {
  using Result = Found;
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index j, Found& found) const {
    found.add_if(change[j] != 0 && !slices.has(j), j);
  }

  const double* change;
  Slices slices;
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
    found.add_if(actual[j] != expected[j] && !(std::abs(actual[j] - expected[j]) <= allowed), j);
  }

  const double* actual;
  const double* expected;
  double size;
  double relative;
};

}  // namespace gradcheck::detail::pass
