// Finds the cause and the place of a fault in a gradient, by testing hypotheses. Private.
#pragma once

#include <gradcheck/engine/diagnosis/evidence.hpp>

namespace gradcheck::detail {

/// Gives the fault its diagnosis, if one holds, its extent, and its pictures. It changes no
/// verdict, whatever becomes of its measurements.
void diagnose(FailedGradient failed, Clues clues, Fault& fault);

}  // namespace gradcheck::detail
