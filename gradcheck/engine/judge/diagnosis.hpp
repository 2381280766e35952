// Names the pattern of a fault, if one fits. Private.
#pragma once

#include <vector>

#include <gradcheck/compare/fault.hpp>
#include <gradcheck/engine/truth/screening.hpp>

namespace gradcheck::detail {

/// For a gradient that is finite. It measures a few more elements, if the screening has too few.
std::optional<Diagnosis> diagnose(const Subject& subject, const Screening& screening,
                                  const Fault& fault);

/// For one that is not finite at `positions`.
std::optional<Diagnosis> diagnose_non_finite(const Tensor& gradient,
                                             const std::vector<Index>& positions);

}  // namespace gradcheck::detail
