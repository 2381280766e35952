// Covers every element with group probes, and descends from the worst groups to single elements.
// Private.
#pragma once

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

  /// The probes, and for each the readings of its directions.
  std::vector<Probe> probes;
  std::vector<std::vector<Reading>> readings;
  /// The groups of one, and the end of each block's descent.
  std::vector<Measured> elements;

 private:
  bool exhaustive_;
};

}  // namespace gradcheck::detail
