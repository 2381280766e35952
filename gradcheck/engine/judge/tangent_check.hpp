// Judges a Jacobian-vector product against finite differences, output by output. Private.
#pragma once

#include <gradcheck/engine/judge/judgement.hpp>
#include <gradcheck/engine/noise/error_model.hpp>
#include <gradcheck/engine/truth/tangent_truths.hpp>

namespace gradcheck::detail {

/// For one output. The oracle's upstream gradient is 1 at the elements to judge and 0 at the rest.
Judgement judge_tangent(const Oracle& oracle, const TangentTruths& truths,
                        const Computation& computation, int number, const Tensor& tangent,
                        const Allowance& allowance);

}  // namespace gradcheck::detail
