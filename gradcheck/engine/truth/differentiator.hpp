// Measures directional derivatives along one input, in many blocks at once. Private.
#pragma once

#include <optional>
#include <vector>

#include <gradcheck/engine/truth/probes.hpp>
#include <gradcheck/engine/truth/step_planner.hpp>
#include <gradcheck/engine/truth/survey.hpp>

namespace gradcheck::detail {

/// Per direction.
using Estimates = std::vector<Estimate>;

class Differentiator {
 public:
  Differentiator(Oracle& oracle, int input, const Survey& survey, const Blocks& blocks,
                 bool always_real);

  /// Throws WrongBlocks if an output moves in a block that was not probed.
  Estimates measure(const Probes& probes, const Accuracy& accuracy);
  /// Around another point, which takes one more evaluation.
  Estimates measure_around(const Evaluator::Point& point, const Probes& probes,
                           const Accuracy& accuracy);

  Orientation orientation() const;
  bool is_always_real() const { return always_real_; }
  bool careful_means_real() { return always_real_ || real_is_usable(); }
  /// Whether the config fixes the step, so that weights must stay near 1.
  bool has_fixed_step() const { return oracle_.config().step.has_value(); }

 private:
  using Extrapolations = std::vector<Extrapolation>;

  bool real_is_usable();
  void use_configured_stencil(const Probes& probes, const Accuracy& accuracy, Estimates& estimates);
  void refine_in_real(const Probes& probes, const Accuracy& accuracy, const Extrapolations& tables,
                      Estimates& estimates);
  Extrapolations plan(const Probes& probes, const Accuracy& accuracy, Method method);
  Extrapolations extrapolate(Evaluator& evaluator, const Probes& probes, const Accuracy& accuracy,
                             Method method);
  bool add_one_row(Evaluator& evaluator, const Probes& probes, Extrapolations& tables, bool real,
                   Index reserve);

  Oracle& oracle_;
  const Executor& executor_;
  int input_;
  const Variable& variable_;
  const Survey& survey_;
  const Blocks& blocks_;
  StepPlanner planner_;
  /// Per block, once many were probed: the squares of its outputs' noise, and the largest.
  std::vector<pass::Total> noises_;
  bool outputs_are_zero_;
  bool always_real_;
  std::optional<bool> real_is_usable_;
  /// Real evaluations that refinement may still make.
  Index real_allowance_;
  /// Evaluations that refinement leaves for the rest of the check.
  Index reserve_;
};

}  // namespace gradcheck::detail
