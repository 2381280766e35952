// Directions to differentiate along in forward mode, and the verdict on what comes of them.
// Private.
#pragma once

#include <vector>

#include <gradcheck/engine/case_point.hpp>
#include <gradcheck/engine/config.hpp>
#include <gradcheck/engine/judge/judgement.hpp>
#include <gradcheck/engine/noise/roundings.hpp>
#include <gradcheck/engine/truth/kink_list.hpp>

namespace gradcheck::detail {

/// One per input, of its typical size. They keep constraints and ties, and are zero on kinks and at
/// the domain's edge, so the forward function is smooth along them.
std::vector<Tensor> draw_tangents(const CasePoint& point, const std::vector<Kinks>& kinks,
                                  Random random);

/// Gives the kinked elements that share a value one tangent. False if there are none.
bool move_ties(const CasePoint& point, const std::vector<Kinks>& kinks, Random random,
               std::vector<Tensor>& tangents);

/// Leaves out the outputs whose upstream gradient is zero.
Judgements judge_tangents(const CasePoint& point, const std::optional<PreciseForward>& forward,
                          const std::vector<Tensor>& input_tangents,
                          const std::vector<Tensor>& output_tangents, Roundings& roundings,
                          const GradientCheckConfig& config, EvaluationBudget& budget);

}  // namespace gradcheck::detail
