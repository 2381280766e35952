// One term of a sum of n is about 1/sqrt(n) of it, or 1/n of a norm's gradient, and soon below the
// resolution. An upstream gradient that is mostly zeros brings each term back to the size of the
// result. Private.
#pragma once

#include <string>
#include <vector>

#include <gradcheck/engine/case_point.hpp>
#include <gradcheck/engine/plan/point_check.hpp>

namespace gradcheck::detail {

/// A lane is the elements of an output that differ only along the axes that a gradient sums over.
struct SparseUpstream {
  Index lane_length(const Shape& shape) const;
  /// How many places of a lane are not zero in some lane.
  Index places_covered(const Shape& shape) const;

  /// One per output: the other outputs get zeros. So does whatever a given upstream gradient has a
  /// zero for, since the op may have no gradient there.
  std::vector<Tensor> draw(const CasePoint& point) const;

  int output;
  /// Per axis of that output.
  std::vector<bool> is_summed;
  /// The elements of each lane that are not zero.
  Index kept;
  /// The inputs whose gradients have such sums.
  Focus focus{};
};

/// Whether one term of so many could be wrong, and stay below the resolution.
bool hides_terms(Index terms, double resolution);

/// For each sum that is too long for the resolution that a dense upstream gradient gave: one that
/// leaves a single term, and one that leaves more and so covers more places. `findings` is per
/// input.
std::vector<SparseUpstream> plan_sparse_upstreams(const Signature& signature,
                                                  const std::vector<InputFindings>& findings);

/// The places of a lane in the order that they are tried: the two ends a few times over, the edges
/// of ever smaller tiles, and the rest. It stops once it has `count`, or all.
std::vector<Index> places_by_risk(Index length, Index count, Random random);

}  // namespace gradcheck::detail
