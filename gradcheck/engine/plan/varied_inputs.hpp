// A weight of ones hides a factor that is left out, and a bias of zeros a term. A module that has
// just been made has both, so such inputs are checked at other values too. Private.
#pragma once

#include <string>
#include <vector>

#include <gradcheck/engine/case_point.hpp>

namespace gradcheck::detail {

/// The values move a little way inwards, so they stay inside a domain that nobody declared. Gives
/// the names of the inputs that it varied.
std::vector<std::string> vary_constant_inputs(CasePoint& point);

}  // namespace gradcheck::detail
