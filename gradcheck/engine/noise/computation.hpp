// How coarsely a kernel computes, beyond what its tensors' dtypes say. Private.
#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include <gradcheck/engine/case_point.hpp>

namespace gradcheck::detail {

/// What a quantised arithmetic rounds its scaled values to.
struct Levels {
  /// The op declares one.
  static const Levels& of(const Op& op);

  /// The slope of error against truth that a rounded scale may leave.
  double least_bias() const { return std::max(kBF16Unit, unit_at_codes); }

  /// Stands for the unit roundoff, in every budget.
  double unit;
  /// Magnitudes that it holds exactly, beside the last one as a block's largest.
  std::array<double, 5> codes;
  /// A value that is this many times smaller than a tensor's largest may be off by much more than
  /// `unit`. An upstream gradient that needs it has the wider 8-bit format.
  double input_range;
  double upstream_range;
  /// The fewest values that commonly share a scale.
  Index block;
  /// What is left of `unit` at those.
  double unit_at_codes = 0;
  bool are_integers = false;
};

struct Computation {
  /// Of the op's kernels at this point.
  static Computation of(const CasePoint& point);

  Computation at_least(double coarser) const {
    Computation other = *this;
    other.unit = std::max(unit, coarser);
    return other;
  }

  /// A unit roundoff, or 0.
  double unit = 0;
  /// The slope of error against truth that is allowed, if `unit` does not say.
  std::optional<double> bias{};
  /// Its rounding hides much of a single element, so only many together can be judged.
  bool is_quantised = false;
  bool is_stochastic = false;
  /// What is judged is a mean over seeds, which an 8-bit result's last rounding does not bias.
  bool is_mean = false;
};

/// The unit roundoff of the coarser arithmetic that the op declares. 0 for none, or a quantised
/// one.
double arithmetic_unit(const Op& op);

}  // namespace gradcheck::detail
