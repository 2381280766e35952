// The hypothesis that the values are right, and lie in other places. Private.
#pragma once

#include <gradcheck/engine/diagnosis/evidence.hpp>

namespace gradcheck::detail {

/// Axes in another order, an axis that is shifted, reversed or permuted, or a few elements that are
/// exchanged.
std::optional<Diagnosis> as_misplaced(const Evidence& evidence, const Knowns& known);

}  // namespace gradcheck::detail
