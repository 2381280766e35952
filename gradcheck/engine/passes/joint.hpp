// The passes of the joint check, which moves every input at once. Private.
#pragma once

#include <gradcheck/core/random.hpp>
#include <gradcheck/engine/passes/coordinates.hpp>
#include <gradcheck/engine/passes/values.hpp>

namespace gradcheck::detail::pass {

/// One input's part of a line.
struct JointMoves {
  /// The step times a weight of random sign, in [1, 2). Its 30 bits keep two wrong elements from
  /// cancelling, and still move most values exactly.
  GRADCHECK_HOST_DEVICE double operator()(Index i) const {
    constexpr std::uint64_t kSignAndFraction = 0x800f'ffff'ffc0'0000U;
    constexpr std::uint64_t kOne = 0x3ff0'0000'0000'0000U;
    return step * __builtin_bit_cast(double, (random.bits(i) & kSignAndFraction) | kOne);
  }

  Random random;
  double step;
};

struct MoveJointly {
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i) const {
    moved[i] = values[i] + moves(i);
  }

  JointMoves moves;
  const double* values;
  double* moved;
};

/// From the outputs at -2, -1, 1 and 2 steps. The slope takes the place of the first, and the
/// deviation of its noise that of the second.
struct DifferenceJointLine {
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index j) const {
    const double near_bend = (ahead[j] - base[j]) + (behind[j] - base[j]);
    const double far_bend = (far_ahead[j] - base[j]) + (far_behind[j] - base[j]);
    far_behind[j] = (8 * (ahead[j] - behind[j]) - (far_ahead[j] - far_behind[j])) / 12;
    behind[j] =
        std::max(std::abs(far_bend - 4 * near_bend) / std::sqrt(70.0), 0x1p-53 * std::abs(base[j]));
  }

  double* far_behind;
  double* behind;
  const double* ahead;
  const double* far_ahead;
  const double* base;
};

struct SumJointClaim {
  using Result = Sum;
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i, Sum& sum) const {
    sum.value += gradient[i] * moves(i);
  }

  JointMoves moves;
  const double* gradient;
};

struct JointTruth {
  GRADCHECK_HOST_DEVICE void merge(const JointTruth& other) {
    slope += other.slope;
    squared_noise += other.squared_noise;
    outputs += other.outputs;
  }

  double slope = 0;
  double squared_noise = 0;
  Index outputs = 0;
};

/// Over the outputs that have an upstream gradient. The others need not be finite.
struct SumJointTruth {
  using Result = JointTruth;
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index j, JointTruth& sum) const {
    if (upstream[j] == 0) return;
    const double doubt = upstream[j] * noise[j];
    sum.merge({upstream[j] * slopes[j], doubt * doubt, 1});
  }

  const double* upstream;
  const double* slopes;
  const double* noise;
};

/// Its `largest` is the reciprocal of that room.
struct FindLeastRoom {
  using Result = Total;
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i, Total& total) const {
    total.largest = std::max(total.largest, 1 / x.room_both_ways(i));
  }

  Coordinates x;
};

/// Takes one more array into each element's rms over `count` arrays. `unit` keeps squares in range.
struct AddToRms {
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i) const {
    const double before = rms[i] / unit;
    const double value = values[i] / unit;
    const double after = unit * std::sqrt((count * before * before + value * value) / (count + 1));
    rms[i] = std::isfinite(after) ? after : 0;
  }

  const double* values;
  double count;
  double unit;
  double* rms;
};

/// What a stretch of a gradient shows against the truth. A position is -1 if there is none.
struct Picks {
  GRADCHECK_HOST_DEVICE void merge(const Picks& other) {
    budget_used = std::max(budget_used, other.budget_used);
    lost = std::max(lost, other.lost);
    notable = std::max(notable, other.notable);
  }

  double budget_used = 0;
  /// The last element that is zero where the truth is not.
  Index lost = -1;
  /// The last that is far above a typical one, or off by a good part of its budget.
  Index notable = -1;
};

/// The last stretch may reach past the end.
struct PickElements {
  using Result = Picks;
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i, Picks& picks) const {
    if (i >= size) return;
    const double magnitude = std::abs(truth[i]);
    const double error = std::abs(kernel[i] - truth[i]) - truth_error;
    const double budget =
        relative_budget * std::max({magnitude, typical, terms == nullptr ? 0 : terms[i]});
    if (error > picks.budget_used * budget) picks.budget_used = error / budget;
    if (kernel[i] == 0 && error > least_lost) picks.lost = i;
    if (magnitude > 16 * typical ||
        error > relative_budget * std::max(large_share * magnitude, typical))
      picks.notable = i;
  }

  const double* kernel;
  const double* truth;
  /// May be null.
  const double* terms;
  Index size;
  double typical;
  double relative_budget;
  double truth_error;
  double least_lost;
  double large_share;
};

}  // namespace gradcheck::detail::pass
