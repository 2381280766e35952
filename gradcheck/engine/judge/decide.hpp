// The one decision: is what a kernel claims within its budget of the truth? Private.
#pragma once

#include <optional>

#include <gradcheck/core/verdict.hpp>
#include <gradcheck/engine/noise/budget_rule.hpp>
#include <gradcheck/engine/reason.hpp>
#include <gradcheck/engine/truth/slope_ranges.hpp>

namespace gradcheck::detail {

struct Decision {
  Verdict verdict;
  /// What an undecided element lacks.
  std::optional<Reason> reason{};
};

/// For one element. A larger error never gets a milder verdict, unless it is an overflow that the
/// truth comes close to.
Decision decide(double claim, const Estimate& truth, const Budget& budget,
                const FloatFormat& format);

/// The same at a kink, where the truth is a range. `claim` may be the sum of tied elements.
Decision decide(double claim, const SlopeRange& truth, double budget, const FloatFormat& format);

}  // namespace gradcheck::detail
