// The passes that weigh, move and sum the directions of probes. Private.
#pragma once

#include <gradcheck/core/random.hpp>
#include <gradcheck/engine/noise/budget_rule.hpp>
#include <gradcheck/engine/passes/coordinates.hpp>
#include <gradcheck/engine/passes/values.hpp>
#include <gradcheck/engine/truth/extrapolation.hpp>

namespace gradcheck::detail::pass {

/// An element's weight in a direction. With 0 it is no member.
struct Weights {
  GRADCHECK_HOST_DEVICE double operator()(Index direction, Index i) const {
    const int octave = directions[direction].octave;
    return octave == kAnyOctave || octave == octave_of(kernel[i]) ? values[i] : 0;
  }

  const double* values;
  const double* kernel;
  const Direction* directions;
};

/// Unequal magnitudes keep two swapped elements from cancelling, and few bits keep moves exact.
/// Large elements weigh less, or their rounding would drown the others.
struct WeighAtRandom {
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i) const {
    const double side = orientation(i, random.sign(i));
    weights[i] = is_unit ? side : side * (1 + static_cast<int>(1024 * random.uniform(i)) / 1024.0);
    const double size = std::max(std::abs(kernel[i]),
                                 rule.output_rounding_dominates ? 0 : rule.output_rounding(i) / 2);
    const double excess = size / (4 * rule.typical);
    if (may_shrink && excess > 1) {
      weights[i] = std::ldexp(weights[i], -1 - std::ilogb(std::min(excess, 0x1p200)));
    }
  }

  Orientation orientation;
  Random random;
  BudgetRule rule;
  const double* kernel;
  bool is_unit;
  bool may_shrink;
  double* weights;
};

/// 1, or -1 where there is no room ahead.
struct WeighAlike {
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i) const {
    weights[i] = orientation(i, 1);
  }

  Orientation orientation;
  double* weights;
};

/// The sign of the kernel's gradient, or 0 where there is no room on that side.
struct WeighBySign {
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i) const {
    const double side = kernel[i] < 0 ? -1 : 1;
    weights[i] = orientation(i, side) == side ? side : 0;
  }

  Orientation orientation;
  const double* kernel;
  double* weights;
};

/// What the choice of steps needs to know about a direction. Lengths are multiples of it.
struct Extent {
  GRADCHECK_HOST_DEVICE void merge(const Extent& other) {
    members += other.members;
    squared_norm += other.squared_norm;
    largest_weight = std::max(largest_weight, other.largest_weight);
    largest_value = std::max(largest_value, other.largest_value);
    squared_input_rounding += other.squared_input_rounding;
    reach = std::min(reach, other.reach);
    room_ahead = std::min(room_ahead, other.room_ahead);
    room_behind = std::min(room_behind, other.room_behind);
  }

  Index members = 0;
  double squared_norm = 0;
  double largest_weight = 0;
  double largest_value = 0;
  /// Its root is how much the weighted outputs move when each input moves by all of itself.
  double squared_input_rounding = 0;
  double reach = HUGE_VAL;
  double room_ahead = HUGE_VAL;
  double room_behind = HUGE_VAL;
};

struct MeasureExtent {
  using Result = Extent;
  GRADCHECK_HOST_DEVICE void operator()(Index direction, Index i, Extent& extent) const {
    const double weight = weights(direction, i);
    if (weight == 0) return;
    const double length = std::abs(weight);
    const double magnitude = std::isfinite(x.values[i]) ? std::abs(x.values[i]) : 0;
    const double rounding = magnitude * weights.kernel[i];
    extent.merge({1, weight * weight, length, magnitude, rounding * rounding,
                  std::max(x.reach(i), 1.0) / length, x.room(i, weight) / length,
                  x.room(i, -weight) / length});
  }

  Weights weights;
  Coordinates x;
};

struct StepAlong {
  GRADCHECK_HOST_DEVICE void operator()(Index direction, Index i) const {
    distances[i] = steps[direction - first] * weights(direction, i);
  }

  Weights weights;
  /// Per direction from `first` on, with its sign.
  const double* steps;
  Index first;
  double* distances;
};

struct SumChanges {
  using Result = OutputChange;
  GRADCHECK_HOST_DEVICE void operator()(Index /*block*/, Index j, OutputChange& sum) const {
    const int moved = change[j] != 0 ? 1 : 0;
    const double doubt = moved * noise_unit * noise[j];
    sum.merge({change[j], change[j] * change[j], doubt * doubt, moved});
  }

  const double* change;
  const double* noise;
  double noise_unit;
};

/// What the kernel says along a direction.
struct Claim {
  GRADCHECK_HOST_DEVICE void merge(const Claim& other) {
    weighted_sum += other.weighted_sum;
    squared_norm += other.squared_norm;
    weight += other.weight;
    value += other.value;
    output_rounding += other.output_rounding;
  }

  double weighted_sum = 0;
  double squared_norm = 0;
  /// Plain sums, which for a direction of one element are its own.
  double weight = 0;
  double value = 0;
  double output_rounding = 0;
};

struct SumClaim {
  using Result = Claim;
  GRADCHECK_HOST_DEVICE void operator()(Index direction, Index i, Claim& claim) const {
    const double weight = weights(direction, i);
    const double value = weights.kernel[i];
    claim.merge({weight * value, weight * weight, weight, value, rule.output_rounding(i)});
  }

  Weights weights;
  BudgetRule rule;
};

}  // namespace gradcheck::detail::pass
