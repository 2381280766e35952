#include <gradcheck/engine/judge/decide.hpp>

namespace gradcheck::detail {

Decision decide(double claim, const Estimate& truth, const Budget& budget,
                const FloatFormat& format) {
  if (truth.budget_used(claim, budget.passing) <= 1) return {Verdict::Pass};
  if (!truth.is_settled(budget.typical)) return {Verdict::Inconclusive, Reason::NoDerivative};
  // An error within the budget may overflow too, but makes no NaN.
  const double largest =
      std::max(std::abs(truth.value), truth.terms) + (std::isinf(claim) ? budget.passing : 0);
  if (!std::isfinite(claim) && largest > format.safely_below_largest())
    return {Verdict::Inconclusive, Reason::GradientOverflows};
  if (truth.budget_used(claim, budget.failing) <= 1)
    return {Verdict::Inconclusive, Reason::IllConditioned};
  return {Verdict::Fail};
}

Decision decide(double claim, const SlopeRange& truth, double budget, const FloatFormat& format) {
  const Decision decision = decide(claim, truth.estimate(), {budget, budget}, format);
  if (decision.verdict != Verdict::Fail) return decision;
  if (truth.is_singular) return {Verdict::Inconclusive, Reason::NoDerivative};
  if (truth.is_incomplete) return {Verdict::Inconclusive, Reason::TooManyTies};
  return decision;
}

}  // namespace gradcheck::detail
