// One input's gradient under test, with the instruments that examine it. Private.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include <gradcheck/engine/candidate.hpp>
#include <gradcheck/engine/differentiator.hpp>
#include <gradcheck/engine/error_model.hpp>

namespace gradcheck::detail {

/// An element whose true gradient was measured by itself.
struct Measured {
  /// The error as a multiple of `budget` and the truth's own error together.
  double budget_used(double budget) const {
    const double error = std::abs(kernel - truth.value);
    if (!std::isfinite(error)) return HUGE_VAL;
    return error == 0 ? 0 : error / (budget + truth.error);
  }

  Index element;
  double kernel;
  Estimate truth;
  /// See TensorScale.
  double output_rounding;
};

struct Subject {
  const Executor& executor() const { return oracle.problem().executor; }

  /// Whether there is another input that this one could be tied with.
  bool has_peers() const {
    return std::ranges::count(oracle.problem().inputs, true, &Variable::differentiable) > 1;
  }

  /// A quarter of the budget leaves the rest for the kernel.
  Accuracy accuracy() const {
    return {model.scale().typical, fineness * model.relative_budget() / 4};
  }

  Subject with_kernel(const DeviceArray<double>& other, double finer = 1) const {
    return {oracle, input,     variable, survey, blocks, differentiator,
            model,  candidate, other,    random, finer};
  }
  Subject with_model(ErrorModel& other) const {
    return {oracle, input,     variable, survey, blocks,  differentiator,
            other,  candidate, kernel,   random, fineness};
  }

  Subject with_blocks(const Blocks& other, Differentiator& theirs) const {
    return {oracle, input,     variable, survey, other,   theirs,
            model,  candidate, kernel,   random, fineness};
  }

  Budget budget(const Measured& measured, double sensitivity = 0) const {
    return model.rule().budget(measured.truth, measured.output_rounding, sensitivity);
  }

  Oracle& oracle;
  int input;
  const Variable& variable;
  const Survey& survey;
  const Blocks& blocks;
  Differentiator& differentiator;
  ErrorModel& model;
  const Candidate& candidate;
  /// The kernel's gradient, with zeros for what is not finite.
  const DeviceArray<double>& kernel;
  Random random;
  /// Multiplies the error that a measurement may have.
  double fineness = 1;
};

/// The most outputs that one of the elements moved.
inline Index most_terms(const std::vector<Measured>& elements) {
  Index count = 1;
  for (const Measured& measured : elements) count = std::max(count, measured.truth.term_count);
  return count;
}

}  // namespace gradcheck::detail
