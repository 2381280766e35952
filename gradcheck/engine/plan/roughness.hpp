// How a quantising kernel's gradients answer to small moves of its operands. Private.
#pragma once

#include <gradcheck/engine/plan/experiment.hpp>

namespace gradcheck::detail {

/// Whether a gradient that failed is that of a kernel which rounds to few levels. A formula, right
/// or wrong, is smooth, and such rounding shows in the second difference over a short line.
bool is_rough(Experiment& first);

/// Quantisation may take a value across a kink, as a ReLU's, which the format's budget does not
/// cover. Moves of its size then do too, and a fault within their effect is left undecided.
Judgements allowing_for_kinks(Experiment& experiment, Judgements judgements);

}  // namespace gradcheck::detail
