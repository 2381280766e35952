// The passes over the budgets of elements whose truth was not measured alone. The kernel's value
// stands in for it: for weighing evidence, and never for judging that element. Private.
#pragma once

#include <gradcheck/engine/passes/probe.hpp>

namespace gradcheck::detail::pass {

GRADCHECK_HOST_DEVICE inline double likely_budget(const BudgetRule& rule, const double* kernel,
                                                  Index i, Index term_count, double terms = 0) {
  return rule
      .budget({.value = kernel[i], .terms = terms, .term_count = term_count},
              rule.output_rounding(i))
      .passing;
}

struct RelativeBudgets {
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i) const {
    budgets[i] = likely_budget(rule, kernel, i, term_count) /
                 reference_size(rule.typical, std::abs(kernel[i]));
  }

  BudgetRule rule;
  const double* kernel;
  Index term_count;
  double* budgets;
};

/// What each member of a group is taken to sum.
struct MemberTerms {
  double size;
  Index count;
};

/// Sums of squares over a group's weighted members. The first two are in typical elements.
struct GroupBudget {
  GRADCHECK_HOST_DEVICE void merge(const GroupBudget& other) {
    budgets += other.budgets;
    output_rounding += other.output_rounding;
    subnormal_weights += other.subnormal_weights;
  }

  double budgets = 0;
  double output_rounding = 0;
  double subnormal_weights = 0;
};

struct SumGroupBudget {
  using Result = GroupBudget;
  GRADCHECK_HOST_DEVICE void operator()(Index direction, Index i, GroupBudget& sum) const {
    const double weight = weights(direction, i);
    const MemberTerms own = terms[direction];
    const double budget =
        weight * likely_budget(rule, weights.kernel, i, own.count, own.size) / rule.typical;
    const double rounding = weight * rule.output_rounding(i) / rule.typical;
    const bool is_subnormal = std::abs(weights.kernel[i]) < rule.smallest_normal;
    sum.merge({budget * budget, rounding * rounding, is_subnormal ? weight * weight : 0});
  }

  Weights weights;
  BudgetRule rule;
  /// Per direction.
  const MemberTerms* terms;
};

/// Sums over the members of a block that lie in one octave.
struct OctaveSum {
  GRADCHECK_HOST_DEVICE void merge(const OctaveSum& other) {
    members += other.members;
    kernel += other.kernel;
    squared_budgets += other.squared_budgets;
    scale += other.scale;
    whole_block += other.whole_block;
  }

  Index members = 0;
  double kernel = 0;
  /// In typical elements.
  double squared_budgets = 0;
  /// Each magnitude, or the rounding of its output if that is larger.
  double scale = 0;
  /// The magnitudes in every octave.
  double whole_block = 0;
};

struct SumOctave {
  using Result = OctaveSum;
  GRADCHECK_HOST_DEVICE void operator()(Index direction, Index i, OctaveSum& sum) const {
    const double weight = weights(direction, i);
    const double value = weights.kernel[i];
    sum.whole_block += std::abs(value);
    if (weight == 0) return;
    const double budget = likely_budget(rule, weights.kernel, i, 1) / rule.typical;
    sum.merge({1, weight * value, budget * budget,
               std::max(std::abs(value), rule.output_rounding(i)), 0});
  }

  Weights weights;
  BudgetRule rule;
};

}  // namespace gradcheck::detail::pass
