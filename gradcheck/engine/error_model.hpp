// How far a right kernel's gradient may be from the truth. docs/method.md gives the reasons.
// Private.
#pragma once

#include <optional>

#include <gradcheck/core/dtype.hpp>
#include <gradcheck/engine/budget_rule.hpp>
#include <gradcheck/engine/candidate.hpp>
#include <gradcheck/engine/config.hpp>
#include <gradcheck/engine/passes/executor.hpp>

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

class ErrorModel {
 public:
  /// `arithmetic_unit` is the unit roundoff of the computation, if that is coarser than the
  /// dtype's.
  ErrorModel(DType dtype, double arithmetic_unit, const GradientCheckConfig& config);

  void set_scale(TensorScale scale);
  void allow(const Executor& executor, const Allowance& allowance);
  void set_typical(double typical);
  const TensorScale& scale() const { return scale_; }
  const FloatFormat& format() const { return format_; }
  const BudgetRule& rule() const { return rule_; }

  /// The tightest budget of a typical element, relative to it.
  double relative_budget() const;
  /// The slope of error against truth that is allowed. Nothing under a fixed tolerance.
  std::optional<double> bias_budget(Index term_count) const;

  /// Only Real can difference well enough for this budget.
  bool needs_real() const;

 private:
  FloatFormat format_;
  BudgetRule rule_;
  double bias_unit_;
  double allowed_slope_ = 0;
  TensorScale scale_;
  double usual_output_rounding_ = 0;
};

}  // namespace gradcheck::detail
