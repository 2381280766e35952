// Hypotheses on which elements of the upstream gradient a wrong element gets its error from.
// Private.
#pragma once

#include <gradcheck/engine/diagnosis/terms.hpp>

namespace gradcheck::detail {

/// The gradient is right for an upstream gradient whose elements have moved.
std::optional<Diagnosis> as_misread(const Terms& terms);
/// An element depends on slices of the upstream gradient that the true one does not.
std::optional<Diagnosis> as_foreign(const Terms& terms);
/// For an element with few terms: the weights that the kernel gives them.
std::optional<Diagnosis> as_wrong_weights(const Terms& terms);
/// The term of an element's own upstream gradient is right, and the sum of the rest is not.
std::optional<Diagnosis> as_wrong_sum(const Terms& terms);

}  // namespace gradcheck::detail
