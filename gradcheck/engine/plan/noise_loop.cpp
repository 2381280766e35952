#include <algorithm>

#include <gradcheck/engine/plan/noise_loop.hpp>

namespace gradcheck::detail {
namespace {

void widen(Allowance& allowance, const Allowance& more) {
  allowance.errors.resize(more.errors.size());
  std::ranges::transform(allowance.errors, more.errors, allowance.errors.begin(), std::ranges::max);
  allowance.slope = std::max(allowance.slope, more.slope);
}

// A bias lists elements that are each within budget. Only cancellation, which may leave few, is
// asked about those.
std::span<const WrongElement> blamed_elements(const Judgement& judgement,
                                              Roundings::Source source) {
  if (!judgement.fault || (judgement.fault->count == 0 && source > Roundings::Source::Jitter))
    return {};
  return judgement.fault->worst;
}

bool may_be_rounding(const Judgement& judgement) {
  if (judgement.fault) return are_finite(judgement.fault->worst);
  return judgement.reason == Reason::IllConditioned || judgement.resolution > 0;
}

}  // namespace

Judgement judge_allowing_for_rounding(Roundings& roundings, int tensor, const Tensor& result,
                                      const AllowingJudge& judge) {
  Allowance allowance{.ceiling = kPolicy.believable_share * roundings.scale()};
  Judgement judgement = judge(result, allowance);
  for (const Roundings::Source source : Roundings::kSources) {
    if (judgement.verdict <= Verdict::Pass || !is_float(result.dtype()) ||
        !may_be_rounding(judgement))
      break;
    const std::optional<Effect> effect = roundings.effect(
        source, tensor, result, blamed_elements(judgement, source), judgement.typical);
    if (!effect) continue;
    widen(allowance, effect->allowance);
    Judgement next = judge(effect->corrected.value_or(result), allowance);
    if (next.reason == Reason::EvaluationsSpent && !judgement.fault) break;
    // So large an effect leaves only a wrong element as evidence, and no bias.
    if (effect->doubt && !(next.fault && next.fault->count > 0))
      return Judgement::inconclusive(*effect->doubt, effect->remark);
    // The kernel's own values are easier to recognise than corrected ones.
    if (next.fault && judgement.fault && effect->corrected) continue;
    // What is left of an effect that was taken out is still that effect's.
    if (effect->corrected && next.reason == Reason::IllConditioned)
      next.reason = Reason::RoundedValues;
    if (next.verdict != Verdict::Fail)
      next.message = effect->remark + (next.message.empty() ? "" : "; " + next.message);
    judgement = std::move(next);
  }
  return judgement;
}

Judgements judge_each(Roundings& roundings, const std::string& quantity,
                      const std::vector<Slot>& slots, const std::vector<Tensor>& results,
                      const std::function<Judgement(int, const Tensor&, const Allowance&)>& judge) {
  Judgements judgements;
  for (int k = 0; k < std::ssize(slots); ++k) {
    judgements.push_back(
        judge_allowing_for_rounding(roundings, k, results[k], std::bind_front(judge, k)));
    judgements.back().label = quantity + " of " + slots[k].name;
  }
  return judgements;
}

}  // namespace gradcheck::detail
