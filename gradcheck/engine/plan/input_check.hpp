// Judges the gradient of one input against finite differences. Private.
#pragma once

#include <optional>
#include <span>

#include <gradcheck/engine/plan/conclusion.hpp>

namespace gradcheck::detail {

/// Leaves in `model` the scale that it measured. Throws OpFailure if the forward function does.
/// The input must not be empty.
InputFindings check_gradient(Oracle& oracle, int input, const Candidate& candidate,
                             ErrorModel& model);

/// The true gradient at some elements. Nothing where differences cannot find it.
std::vector<std::optional<double>> true_gradient(Oracle& oracle, int input,
                                                 std::span<const Index> elements, ErrorModel model);

}  // namespace gradcheck::detail
