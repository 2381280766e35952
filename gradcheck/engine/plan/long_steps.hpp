// What is needed when the only forward function is a narrow kernel, whose steps must be long.
// Private.
#pragma once

#include <optional>

#include <gradcheck/engine/judge/bias.hpp>

namespace gradcheck::detail {

/// A long step can cross kinks that its ends do not show. Adds to each estimate's error how far
/// the kernel's own slope bends over that step.
void allow_for_bends(const Subject& subject, const Probes& probes, Estimates& estimates);

/// Moves whole blocks along the signs of the gradient, which lifts the change far above the
/// rounding of the outputs.
std::optional<Bias> find_bias_by_long_steps(const Subject& subject);

}  // namespace gradcheck::detail
