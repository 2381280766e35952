// What is tried for a kernel that quantises, or seems to. Private.
#pragma once

#include <optional>
#include <string>

#include <gradcheck/engine/plan/experiment.hpp>

namespace gradcheck::detail {

/// For an op with a quantised arithmetic. `coarse` are the judgements of `first`.
Judgements check_quantised(Experiment& first, Judgements coarse);

/// The outputs, and for quantised operands those at exact values too.
Judgements check_outputs(Experiment& first);

/// For gradients that failed, of an op that declares no quantisation: what it seems to quantise,
/// and how to declare that. Nothing unless the gradients then pass.
std::optional<std::string> fitting_declaration(Experiment& first);

}  // namespace gradcheck::detail
