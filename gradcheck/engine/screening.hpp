// Covers every element with group probes, and descends from the worst groups to single elements.
// Private.
#pragma once

#include <optional>
#include <vector>

#include <gradcheck/engine/subject.hpp>

namespace gradcheck::detail {

/// A weighted sum of gradient elements, by the kernel and in truth.
struct Reading {
  double residual() const { return kernel - truth.value; }

  Index block;
  double kernel;
  Estimate truth;
  /// The length of the vector of weights.
  double norm;
};

struct Screening {
  /// Splits each block into `groups` random groups, and measures them all.
  Screening(const Subject& subject, Index groups);

  bool is_exhaustive() const { return exhaustive_; }
  /// The size of a typical element's terms, or 0 if no term stands clear of its error.
  double typical_terms(const Subject& subject) const;
  /// Per reading. Each member is taken to sum `term_count` terms, or else as many as its group.
  std::vector<pass::GroupBudget> group_budgets(const Subject& subject,
                                               std::optional<Index> term_count) const;

  /// Probe p has group p of every block.
  Probes probes;
  /// One per direction of the probes.
  std::vector<Reading> readings;
  /// The groups of one, and the end of each block's descent.
  std::vector<Measured> elements;

 private:
  bool exhaustive_;
};

}  // namespace gradcheck::detail
