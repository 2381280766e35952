// A narrow dtype's budget forgives a small element beside large ones. But rounding does not turn an
// element into an exact zero, so zeros are held to the size of their own row or column. Private.
#pragma once

#include <vector>

#include <gradcheck/compare/fault.hpp>
#include <gradcheck/engine/truth/screening.hpp>

namespace gradcheck::detail {

/// Whether one of these zeros lies where find_lost_elements() would look at it.
bool may_be_lost(const ErrorModel& model, const Shape& shape, const DeviceArray<double>& kernel,
                 const std::vector<Index>& zeros);

/// The worst elements that the kernel gave as zeros, and are not.
std::vector<WrongElement> find_lost_elements(const Subject& subject, const Screening& screening);

}  // namespace gradcheck::detail
