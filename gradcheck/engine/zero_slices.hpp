// A 16-bit budget forgives a small element beside large ones. But rounding does not turn a whole
// row or column into exact zeros, so those are held to their own size. Private.
#pragma once

#include <vector>

#include <gradcheck/compare/fault.hpp>
#include <gradcheck/engine/screening.hpp>

namespace gradcheck::detail {

/// The worst elements of rows, columns or a tail that the kernel gave as zeros, and are not.
std::vector<WrongElement> find_lost_slices(const Subject& subject, const Screening& screening);

}  // namespace gradcheck::detail
