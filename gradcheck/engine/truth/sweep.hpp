// Measures every element of an input by itself. Private.
#pragma once

#include <gradcheck/engine/truth/element_truths.hpp>
#include <gradcheck/engine/truth/screening.hpp>

namespace gradcheck::detail {

ElementTruths measure_every_element(const Subject& subject);

/// The size of a typical element's terms, or 0 if no term stands clear of its error.
double typical_terms(const Subject& subject, const ElementTruths& truths);

/// Of many elements, it keeps those that are over budget or may lie on kinks, and a sample. The
/// model must already know the size of a typical element.
Screening screen_elements(const Subject& subject, const ElementTruths& truths);

}  // namespace gradcheck::detail
