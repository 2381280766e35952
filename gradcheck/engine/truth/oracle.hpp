// The forward function of one case, in each precision, and the tests that it is fit to be
// differenced. Private.
#pragma once

#include <memory>

#include <gradcheck/engine/config.hpp>
#include <gradcheck/engine/truth/evaluator.hpp>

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

  /// Throws Undecidable if the forward function is random, or not finite at the inputs. An
  /// output that is infinite and stays so, as a masked one does, has no slope, and is left out.
  Evaluator& in_double();
  /// Throws OpFailure if the reference gives other values than in double.
  Evaluator& in_real();
  /// Does that for a small case, even if nothing else needs Real.
  void compare_with_real_if_small();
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
  /// Whether the forward function does not read the input at all. It takes one evaluation.
  bool ignores(int input);
  /// Throws Undecidable unless the infinite outputs that were left out are put there by a
  /// selection. One that comes of arithmetic, as x + -inf does, is as well a limit, which has a
  /// slope. `wrong` are elements whose gradient looks wrong, and `zeros` those that the kernel gave
  /// none.
  void require_infinities_selected(int input, std::span<const Index> wrong,
                                   std::span<const Index> zeros);
  /// Frees the memory that later evaluations could have used again.
  void release_spares();
  bool has_infinities() const { return !infinities_.empty(); }

 private:
  void leave_out_constant_infinities();
  /// Overwrites `again`.
  void require_repeated(const DeviceArray<double>& again) const;
  /// Nothing if the forward function refuses those NaNs.
  std::optional<std::vector<double>> outputs_with_nans(int input, std::span<const Index> elements);

  Problem problem_;
  GradientCheckConfig config_;
  EvaluationBudget& budget_;
  std::unique_ptr<Evaluator> in_double_;
  std::unique_ptr<Evaluator> in_real_;
  DeviceArray<double> outputs_;
  /// The outputs that were left out.
  std::vector<Index> infinities_;
};

}  // namespace gradcheck::detail
