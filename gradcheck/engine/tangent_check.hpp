// Judges a Jacobian-vector product against finite differences, output by output. Private.
#pragma once

#include <vector>

#include <gradcheck/engine/candidate.hpp>
#include <gradcheck/engine/judgement.hpp>

namespace gradcheck::detail {

/// One per output. The oracle is on the host, and its upstream gradient is 1 at the outputs to
/// judge and 0 at the rest. No tangent is judged as more precise than `coarsest_unit`.
std::vector<Judgement> check_tangents(Oracle& oracle, const std::vector<Tensor>& input_tangents,
                                      const std::vector<Tensor>& output_tangents,
                                      const Allowances& allowances, double coarsest_unit);

}  // namespace gradcheck::detail
