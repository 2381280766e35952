#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/judge/tally.hpp>

namespace gradcheck::detail {

Tally::Tally(const Slot& slot, const std::string& quantity)
    : format_(float_format(is_float(slot.dtype) ? slot.dtype : DType::F64)),
      shape_(slot.shape),
      wrong_(slot.name, slot.shape, quantity) {}

void Tally::add(Index position, double claim, const Estimate& truth, const Budget& budget) {
  const Decision decision = decide(claim, truth, budget, format_);
  if (decision.verdict == Verdict::Fail)
    wrong_.compare(position, claim, truth.value, budget.failing + truth.error);
  if (decision.reason) add_undecided(position, *decision.reason, truth.value);
}

void Tally::add_output(Index position, double claim, double truth, const Budget& budget) {
  if (std::abs(truth) < format_.safely_below_largest()) {
    add(position, claim, {truth, 0}, budget);
  } else if (!std::isnan(truth) && !(claim / std::copysign(format_.largest, truth) > 0.5)) {
    // Terms that cancel may leave an error as large as the range.
    if (std::abs(std::clamp(claim, -format_.largest, format_.largest) - truth) < budget.passing)
      return;
    wrong_.compare(position, claim, std::clamp(truth, -format_.largest, format_.largest), 0);
  }
}

void Tally::add_undecided(Index position, Reason reason, double truth) {
  if (!doubt_) doubt_ = undecided_element(reason, shape_.coordinates(position), truth);
}

std::optional<Judgement> Tally::objection(const std::string& what) const {
  return wrong_.found_any() ? Judgement::fail(wrong_.fault(what)) : doubt_;
}

Judgement undecided_element(Reason reason, const std::vector<Index>& coordinates, double truth) {
  std::string detail = fmt::format("element [{}]", join(coordinates, ", "));
  if (reason == Reason::IllConditioned) detail += " is off by more than its budget";
  if (reason == Reason::TooManyTies) detail += " is one of";
  if (reason == Reason::GradientOverflows)
    detail += fmt::format(" has the true gradient {:.6g}", truth);
  return Judgement::inconclusive(reason, detail);
}

}  // namespace gradcheck::detail
