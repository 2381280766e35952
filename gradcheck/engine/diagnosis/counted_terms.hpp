// Hypotheses that a sum takes some terms too seldom or too often. Private.
#pragma once

#include <gradcheck/engine/diagnosis/terms.hpp>

namespace gradcheck::detail {

/// Each wrong element is just one of its terms.
std::optional<Diagnosis> as_overwritten(const Terms& terms);
/// Those of a range of the upstream gradient are dropped or doubled, or those on one side of a
/// diagonal.
std::optional<Diagnosis> as_miscounted(const Terms& terms);

}  // namespace gradcheck::detail
