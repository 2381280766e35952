// Tells which suspects lie on kinks, and what is valid there. Private.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include <gradcheck/engine/subject.hpp>
#include <gradcheck/engine/truth/slope_ranges.hpp>

namespace gradcheck::detail {

/// Elements of one block and one value that move as one, and what the kernel's gradients sum to.
struct TiedClaim {
  std::vector<Index> elements;
  double kernel;
  double budget;
  /// It moves no output by itself, though it may on some piece.
  bool is_still = false;
};

/// Zeros for the subject's input, and nothing for the others.
Displacement no_displacement(const Subject& subject);

/// Per claim: the valid sums. It looks until a claim is within its range and budget, or plainly
/// not on a kink. Throws WrongBlocks if a lone claim moves an output of another block.
std::vector<SlopeRange> valid_ranges(const Subject& subject, std::span<const TiedClaim> claims);

/// Whether any of the elements may lie on a kink. It takes a few evaluations for them all.
bool may_lie_on_kinks(const Subject& subject, std::span<const Index> elements);

/// Whether a small element shares its value with another, and the noise of far larger outputs would
/// hide a kink of this size from valid_ranges().
bool may_hide_tie(const Subject& subject, Index element, double size);

}  // namespace gradcheck::detail
