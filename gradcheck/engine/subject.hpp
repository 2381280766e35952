// One input's gradient under test, with the instruments that examine it. Private.
#pragma once

#include <algorithm>
#include <vector>

#include <gradcheck/engine/differentiator.hpp>
#include <gradcheck/engine/error_model.hpp>

namespace gradcheck::detail {

/// An element whose true gradient was measured by itself.
struct Measured {
  Index element;
  double kernel;
  Estimate truth;
  /// See TensorScale.
  double output_rounding;
};

struct Subject {
  const Executor& executor() const { return oracle.problem().executor; }

  /// A quarter of the budget leaves the rest for the kernel.
  Accuracy accuracy() const { return {model.scale().typical, model.relative_budget() / 4}; }

  Budget budget(const Measured& measured, double sensitivity = 0) const {
    return model.rule().budget(measured.truth, measured.output_rounding, sensitivity);
  }

  Oracle& oracle;
  const Variable& variable;
  const Blocks& blocks;
  Differentiator& differentiator;
  ErrorModel& model;
  /// The kernel's gradient, with zeros for what is not finite.
  const DeviceArray<double>& kernel;
  Random random;
};

/// The most outputs that one of the elements moved.
inline Index most_terms(const std::vector<Measured>& elements) {
  Index count = 1;
  for (const Measured& measured : elements) count = std::max(count, measured.truth.term_count);
  return count;
}

}  // namespace gradcheck::detail
