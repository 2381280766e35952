// How far a right kernel's gradient may be from the truth. docs/method.md gives the reasons.
// Private.
#pragma once

#include <optional>

#include <gradcheck/core/dtype.hpp>
#include <gradcheck/engine/config.hpp>
#include <gradcheck/engine/noise/budget_rule.hpp>
#include <gradcheck/engine/noise/computation.hpp>
#include <gradcheck/engine/passes/executor.hpp>
#include <gradcheck/op/op.hpp>

namespace gradcheck::detail {

/// What the whole tensor contributes to each element's budget. All of it comes from the truth.
struct TensorScale {
  /// The size of a typical element's terms.
  double typical = 0;
  /// Their rms over the tensor, roughly.
  double rms = 0;
  /// See Survey::condition.
  double condition = 0;
  /// How many terms an element may sum, whatever the number of outputs that it moves.
  Index term_count = 1;
  /// Per element, or empty: the effect on it of rounding the output that it is computed from.
  DeviceArray<double> output_rounding{};
};

/// Errors that a tensor's budgets must cover, besides the kernel's own.
struct Allowance {
  /// Per element, or empty.
  std::vector<double> errors{};
  /// A relative error that all elements share.
  double slope = 0;
  /// Since they were measured, errors of up to this pass even where they are large beside a typical
  /// element, as long as that is in few elements.
  double ceiling = 0;

  /// Raises an element's passing budget to that.
  Budget applied_to(Budget budget, Index element) const {
    if (!errors.empty())
      budget.passing = std::max(budget.passing, std::min(errors[element], ceiling));
    return budget;
  }
};

class ErrorModel {
 public:
  /// `size` is the number of elements that the test of bias will have.
  ErrorModel(DType dtype, const Computation& computation, const GradientCheckConfig& config,
             Index size = 1);

  void set_scale(TensorScale scale);
  void allow(const Executor& executor, const Allowance& allowance);
  void set_typical(double typical, bool truth_is_zero = false);
  /// The same, with this share of each budget.
  ErrorModel tightened(double share) const {
    ErrorModel model = *this;
    model.rule_.factor *= share;
    return model;
  }
  const TensorScale& scale() const { return scale_; }
  const FloatFormat& format() const { return format_; }
  const Allowance& allowance() const { return allowance_; }
  bool is_quantised() const { return is_quantised_; }
  const BudgetRule& rule() const { return rule_; }

  /// The tightest budget of a typical element, relative to it.
  double relative_budget() const;
  /// The slope of error against truth that is allowed. Nothing if there is no limit.
  std::optional<double> bias_budget(Index term_count) const;

  /// What that slope is a share of. Many elements share the errors of one quantised operand, which
  /// do not cancel when their terms do.
  double bias_scale(const Estimate& truth) const {
    return std::max(std::abs(truth.value), is_quantised_ ? truth.terms / 2 : 0);
  }

  /// What a pass needs. A config that widens the budgets widens this too.
  double coarsest_resolution() const { return coarsest_resolution_; }

  /// Only Real can difference well enough for this budget.
  bool needs_real() const;

 private:
  FloatFormat format_;
  BudgetRule rule_;
  double bias_unit_;
  double coarsest_resolution_;
  bool is_quantised_;
  Allowance allowance_;
  TensorScale scale_;
  double usual_output_rounding_ = 0;
  /// The same, without the allowance.
  double unmeasured_rounding_ = 0;
};

}  // namespace gradcheck::detail
