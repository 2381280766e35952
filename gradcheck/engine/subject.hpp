// One input's gradient under test, with the instruments that examine it. Private.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include <gradcheck/engine/differentiator.hpp>
#include <gradcheck/engine/error_model.hpp>

namespace gradcheck::detail {

struct Subject {
  /// A quarter of the budget leaves the rest for the kernel.
  Accuracy accuracy() const { return {model.scale().typical, model.relative_budget() / 4}; }

  /// An element's budget, with the kernel's value standing in for a truth that was not measured.
  /// For weighing evidence; never for judging that element.
  double likely_budget(Index element, Index term_count, double terms = 0) const {
    return model
        .budget(element, {.value = kernel[element], .terms = terms, .term_count = term_count})
        .conclusive;
  }

  Oracle& oracle;
  const Variable& variable;
  const Blocks& blocks;
  Differentiator& differentiator;
  ErrorModel& model;
  std::span<const double> kernel;
  Random random;
};

/// An element whose true gradient was measured by itself.
struct Measured {
  Index element;
  Estimate truth;
};

/// The most outputs that one of the elements moved.
inline Index most_terms(const std::vector<Measured>& elements) {
  Index count = 1;
  for (const Measured& measured : elements) count = std::max(count, measured.truth.term_count);
  return count;
}

}  // namespace gradcheck::detail
