// Elements that lie on a jump, as an integer does for floor. Private.
#pragma once

#include <gradcheck/engine/subject.hpp>
#include <gradcheck/engine/truth/element_truths.hpp>

namespace gradcheck::detail {

/// Of the elements that differences found no slope for, marks as kinks those whose gradient is the
/// slope of an adjoining piece, or a mix of such slopes. The others stay undecided.
/// The screening is exhaustive.
void accept_jumps(const Subject& subject, ElementTruths& truths);

}  // namespace gradcheck::detail
