// Judges a forward kernel's outputs against the true ones. Private.
#pragma once

#include <vector>

#include <gradcheck/engine/candidate.hpp>
#include <gradcheck/engine/judgement.hpp>

namespace gradcheck::detail {

/// One per output. No output is judged as more precise than `coarsest_unit`. Elements whose true
/// value is NaN are left out.
std::vector<Judgement> check_outputs(Oracle& oracle, const std::vector<Tensor>& outputs,
                                     const Allowances& allowances, double coarsest_unit);

}  // namespace gradcheck::detail
