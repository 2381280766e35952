// Inputs that are too large, too small or too far apart for differences in double to be trusted. A
// step that follows a huge input jumps over the function's features, as over the waves of
// sin(1e20), and one that follows a tiny input is lost in the rounding of a large output. Private.
#pragma once

#include <vector>

#include <gradcheck/compare/fault.hpp>
#include <gradcheck/engine/truth/oracle.hpp>

namespace gradcheck::detail {

/// The survey finds features that are this much shorter than an input, and no shorter ones.
inline constexpr double kLargestSurveyed = 0x1p40;

/// Throws Undecidable if the differences that found these elements wrong are not to be trusted: if
/// shorter steps in Real side with the kernel, or if the inputs are huge and there is no Real.
void require_sound_differences(Oracle& oracle, int input,
                               const std::vector<WrongElement>& elements);

}  // namespace gradcheck::detail
