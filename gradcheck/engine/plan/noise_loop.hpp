// Measures a rounding only once a tensor needs it to pass. Private.
#pragma once

#include <functional>

#include <gradcheck/engine/judge/judgement.hpp>
#include <gradcheck/engine/noise/roundings.hpp>

namespace gradcheck::detail {

using AllowingJudge = std::function<Judgement(const Tensor& claim, const Allowance&)>;

/// Judges a tensor. For as long as that is no pass, it adds the effect of the next source of
/// rounding that could explain it, and judges again.
Judgement judge_allowing_for_rounding(Roundings& roundings, int tensor, const Tensor& result,
                                      const AllowingJudge& judge);

/// The same for each of some tensors. `quantity` is as in Fault.
Judgements judge_each(Roundings& roundings, const std::string& quantity,
                      const std::vector<Slot>& slots, const std::vector<Tensor>& results,
                      const std::function<Judgement(int, const Tensor&, const Allowance&)>& judge);

}  // namespace gradcheck::detail
