// The truth of some elements at inputs that are a few roundings away. Private.
#pragma once

#include <span>
#include <vector>

#include <gradcheck/engine/subject.hpp>

namespace gradcheck::detail {

/// Of one element.
struct Nearby {
  Estimates slopes;
  /// The change of its slope per relative change of the inputs.
  double sensitivity = 0;
};

/// With every input moved at random, by about kSensitivityShift of itself.
std::vector<Nearby> measure_nearby(const Subject& subject, std::span<Measured* const> elements);

/// Per element: its slope once these elements have moved along their errors, and against them. A
/// gradient jumps at right angles to a kink, so one of the two moves crosses a kink that is the
/// cause. Each moves by `distance` of itself, or of `least_size` if that is larger.
std::vector<Estimates> slopes_along_errors(const Subject& subject,
                                           std::span<Measured* const> elements, double distance,
                                           double least_size);

std::vector<Index> positions_of(std::span<Measured* const> elements);

}  // namespace gradcheck::detail
