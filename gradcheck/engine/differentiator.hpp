// Measures directional derivatives along one input, in many blocks at once. Private.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include <gradcheck/engine/blocks.hpp>
#include <gradcheck/engine/step_planner.hpp>
#include <gradcheck/engine/survey.hpp>

namespace gradcheck::detail {

/// Directions that share their evaluations: at most one in each block.
class Probe {
 public:
  /// Adds to the last direction if that is in the same block, and else starts another.
  void add(Index block, Index element, double weight);

  Index size() const { return std::ssize(blocks_); }
  Index block(Index direction) const { return blocks_[direction]; }
  std::span<const Move> weights(Index direction) const;

 private:
  std::vector<Index> blocks_;
  std::vector<Index> starts_;
  std::vector<Move> weights_;
};

/// Per probe and direction.
using Estimates = std::vector<std::vector<Estimate>>;

class Differentiator {
 public:
  /// `hint` is for the StepPlanner.
  Differentiator(Oracle& oracle, int input, const Survey& survey, const Blocks& blocks,
                 std::span<const double> hint, bool always_real);

  /// Throws WrongBlocks if an output moves in a block that was not probed.
  Estimates measure(std::span<const Probe> probes, const Accuracy& accuracy);
  /// In double, around the point of `evaluator`.
  Estimates measure_around(Evaluator& evaluator, std::span<const Probe> probes,
                           const Accuracy& accuracy);

  /// The sign to give an element's weight, where `side` is the one wished for.
  double orient(Index element, double side) const;
  bool is_always_real() const { return always_real_; }
  bool careful_means_real() { return always_real_ || real_is_usable(); }
  /// Whether the config fixes the step, so that weights must stay near 1.
  bool has_fixed_step() const { return oracle_.config().step.has_value(); }

 private:
  using Ladders = std::vector<std::vector<Ladder>>;

  int bookkeeping_threads() const;
  bool real_is_usable();
  void use_configured_stencil(std::span<const Probe> probes, const Accuracy& accuracy,
                              Estimates& estimates);
  void refine_in_real(std::span<const Probe> probes, const Accuracy& accuracy,
                      const Ladders& ladders, Estimates& estimates);
  Ladders climb(Evaluator& evaluator, std::span<const Probe> probes, const Accuracy& accuracy,
                Method method);
  bool climb_one_rung(Evaluator& evaluator, std::span<const Probe> probes, Ladders& ladders,
                      bool real);
  std::vector<Change> sum_per_block(std::span<const double> change, bool real) const;

  Oracle& oracle_;
  int input_;
  const Variable& variable_;
  const Survey& survey_;
  const Blocks& blocks_;
  StepPlanner planner_;
  bool always_real_;
  std::optional<bool> real_is_usable_;
  /// Real evaluations that refinement may still make.
  Index real_allowance_;
  /// Evaluations that refinement leaves for the rest of the check.
  Index reserve_;
};

}  // namespace gradcheck::detail
