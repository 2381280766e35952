// One input's gradient under test, with the instruments that examine it. Private.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include <gradcheck/engine/candidate.hpp>
#include <gradcheck/engine/noise/error_model.hpp>
#include <gradcheck/engine/truth/differentiator.hpp>

namespace gradcheck::detail {

/// 64 roundings of f32: the change that it makes is what an f32 kernel is allowed.
inline constexpr double kSensitivityShift = kPolicy.wide_budget * kF32Unit;

/// An element whose true gradient was measured by itself.
struct Measured {
  double budget_used(double budget) const { return truth.budget_used(kernel, budget); }
  Budget budget(const ErrorModel& model, double sensitivity = 0) const {
    return model.allowance().applied_to(model.rule().budget(truth, output_rounding, sensitivity),
                                        element);
  }

  Index element;
  double kernel;
  Estimate truth;
  /// See TensorScale.
  double output_rounding;
};

struct Subject {
  const Executor& executor() const { return oracle.problem().executor; }

  bool is_coarse() const { return oracle.problem().forward.is_coarse(); }

  /// Whether the truth is an f64 kernel that rounds far more than f64 does.
  bool has_noisy_kernel() const {
    return survey.is_noisy() && !is_coarse() && !oracle.problem().forward.in_real;
  }
  /// Whether the upstream gradient is one of the sparse ones that follow a dense one.
  bool is_sparse() const { return candidate.structure.has_value(); }
  /// Multiplies the cap on a typical element. See Policy.
  double bulk_share() const { return is_sparse() ? kPolicy.sparse_bulk_share : 1; }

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
    return measured.budget(model, sensitivity);
  }

  /// Keeps an element's wider budget, so that the bias test does not find again what that allowed.
  void allow(Measured& measured, const Budget& wider) const {
    measured.output_rounding =
        std::max(measured.output_rounding, wider.passing / model.rule().element_unit);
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
