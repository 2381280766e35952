// Inputs that are too large, too small or too far apart for differences in double to be trusted. A
// step that follows a huge input jumps over the function's features, as over the waves of
// sin(1e20), and one that follows a tiny input is lost in the rounding of a large output. Private.
#pragma once

#include <span>

#include <gradcheck/compare/fault.hpp>
#include <gradcheck/engine/oracle.hpp>

namespace gradcheck::detail {

/// Whether a finite one of them is above 2^16, or one that is not zero is below 2^-24.
bool has_extreme_value(std::span<const double> values);

/// The most inputs and outputs that are given a second look.
inline constexpr Index kLargestCaseRetried = Index{1} << 12;

/// At large or tiny inputs: whether shorter steps in Real side with the kernel at each of these
/// elements.
bool real_sides_with_kernel(Oracle& oracle, int input, const std::vector<WrongElement>& elements);

}  // namespace gradcheck::detail
