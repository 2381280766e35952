// The smallest error in one element that a screening would have caught. Private.
#pragma once

#include <algorithm>

#include <gradcheck/engine/judge/judgement.hpp>
#include <gradcheck/engine/truth/screening.hpp>

namespace gradcheck::detail {

/// Each limit is relative to a typical element, or to 40% of an element that is larger.
struct Resolution {
  Resolution(const Subject& subject, const Screening& screening);

  double value() const { return std::max({budget + differences, groups, let_pass}); }

  /// From the error budget.
  double budget = 0;
  /// From the errors of the finite differences.
  double differences = 0;
  /// From the residuals that a fault must outweigh to be descended to. More groups lower it.
  double groups = 0;
  /// From the largest error that was measured and let pass.
  double let_pass = 0;
  /// The few elements that it leaves out, since measured rounding is most of their value.
  Index drowned = 0;
  /// No limit: that error, less the error of its difference, as a share of its budget.
  double budget_used = 0;
};

/// For a gradient in which no fault was found: a pass if the resolution is fine enough, and else
/// what limits it.
Judgement judge_resolution(const Subject& subject, const Resolution& resolution);

/// "an error of 33% of a typical element could hide".
std::string describe_coarse(const ErrorModel& model);

/// Leaves undecided each pass that is coarser than the config's max_resolution.
Judgements within_max_resolution(Judgements judgements, const GradientCheckConfig& config);

}  // namespace gradcheck::detail
