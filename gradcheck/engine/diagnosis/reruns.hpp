// Hypotheses that further runs of the kernels test, with no more of the truth. Each needs
// FailedGradient::rerun. Private.
#pragma once

#include <gradcheck/engine/diagnosis/evidence.hpp>

namespace gradcheck::detail {

/// Whether the same call gives the wrong elements other values.
bool varies_between_runs(const Evidence& evidence);
/// Whether another upstream gradient gives the same bits.
bool ignores_upstream(const Evidence& evidence);
/// An error that does not keep its proportion to the upstream gradient.
std::optional<Diagnosis> as_nonlinear(const Evidence& evidence);
/// For small errors: whether they are as rough as rounding, and go both ways. If they are smooth,
/// the pattern is NotRounding.
std::optional<Diagnosis> as_rounding(const Evidence& evidence);

}  // namespace gradcheck::detail
