// The forward function of one case, in each precision, and the tests that it is fit to be
// differenced. Private.
#pragma once

#include <memory>

#include <gradcheck/engine/config.hpp>
#include <gradcheck/engine/evaluator.hpp>

namespace gradcheck::detail {

/// Per input: its elements, on the host.
using HostPoint = std::vector<std::vector<double>>;

class Oracle {
 public:
  Oracle(Problem problem, const GradientCheckConfig& config, EvaluationBudget& budget);

  const Problem& problem() const { return problem_; }
  /// Whether the config leaves the step and the stencil to the engine.
  bool chooses_steps() const { return !config().step && config().stencil == Stencil::Automatic; }
  const GradientCheckConfig& config() const { return config_; }
  EvaluationBudget& budget() const { return budget_; }

  /// Throws Undecidable if the forward function is random, or not finite at the inputs.
  Evaluator& in_double();
  /// Throws OpFailure if the reference gives other values than in double.
  Evaluator& in_real();
  /// In double, around inputs that are each moved by about `relative` of themselves, up or down.
  std::unique_ptr<Evaluator> shifted(double relative, Index draw);
  Evaluator::Point shifted_point(double relative, Index draw) const;

  /// Whether Real is allowed, and inputs and outputs have at most `size` elements.
  bool has_real_within(Index size) const;
  const DeviceArray<double>& outputs();

  Evaluator::Point point() const;
  HostPoint host_point() const;
  /// One evaluation in double.
  std::vector<double> outputs_at(const HostPoint& point) const;

 private:
  void require_finite_and_repeatable(Evaluator& evaluator) const;

  Problem problem_;
  GradientCheckConfig config_;
  EvaluationBudget& budget_;
  std::unique_ptr<Evaluator> in_double_;
  std::unique_ptr<Evaluator> in_real_;
  DeviceArray<double> outputs_;
};

}  // namespace gradcheck::detail
