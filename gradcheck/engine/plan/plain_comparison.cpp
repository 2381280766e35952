#include <algorithm>

#include <gradcheck/engine/judge/bias.hpp>
#include <gradcheck/engine/plan/lost_elements.hpp>
#include <gradcheck/engine/plan/plain_comparison.hpp>
#include <gradcheck/engine/plan/scaled_lanes.hpp>
#include <gradcheck/engine/truth/thinning.hpp>

namespace gradcheck::detail {
namespace {

// In budgets.
constexpr double kNearMiss = 16;

std::vector<Measured> elements_at(const PlainComparison& comparison, std::vector<Index> positions) {
  const Executor& executor = comparison.kernel.executor();
  const DeviceArray<Index> uploaded = executor.upload(positions);
  const auto gather = [&](const DeviceArray<double>& values) {
    const DeviceArray<double> some = executor.make(uploaded.size());
    executor.for_each(some.size(), pass::Gather{values.data(), uploaded.data(), some.data()});
    return some.download();
  };
  const std::vector<double> claims = gather(comparison.kernel);
  const std::vector<double> truths = gather(comparison.truth);
  const std::vector<double> terms =
      comparison.terms.size() > 0 ? gather(comparison.terms) : std::vector<double>(truths.size());
  std::vector<Measured> elements;
  elements.reserve(positions.size());
  for (std::size_t k = 0; k < positions.size(); ++k)
    elements.push_back({positions[k], claims[k], {truths[k], comparison.truth_error, terms[k]}, 0});
  return elements;
}

}  // namespace

PlainComparison::Outcome PlainComparison::outcome() const {
  const BudgetRule& rule = model.rule();
  const Index size = kernel.size();
  const Index stretch = (size - 1) / kKeptElements + 1;
  const std::vector<pass::Picks> picks = kernel.executor().reduce(
      Segments{.count = (size - 1) / stretch + 1, .length = stretch},
      pass::PickElements{.kernel = kernel.data(),
                         .truth = truth.data(),
                         .terms = terms.data(),
                         .size = size,
                         .typical = rule.typical,
                         .relative_budget = model.relative_budget(),
                         .truth_error = truth_error,
                         .least_lost = model.relative_budget() *
                                       std::max(rule.lost_in_accumulator(), rule.smallest_normal),
                         .large_share = kPolicy.large_element_share});
  const double used = std::ranges::max(picks, {}, &pass::Picks::budget_used).budget_used;
  if (used > kNearMiss) return {};

  std::vector<Index> sample;
  std::vector<Index> lost;
  const Random draws = random.stream("sample");
  for (Index k = 0; k < std::ssize(picks); ++k) {
    const Index drawn = k * stretch + draws.below(std::min(stretch, size - k * stretch), k);
    sample.push_back(drawn);
    if (picks[k].notable >= 0 && picks[k].notable != drawn) sample.push_back(picks[k].notable);
    if (picks[k].lost >= 0) lost.push_back(picks[k].lost);
  }
  const std::vector<Measured> elements = elements_at(*this, std::move(sample));
  const auto measure = [&](const std::vector<Index>& positions) {
    return elements_at(*this, positions);
  };
  if (is_biased(model, elements) || may_be_lost(model, shape, kernel, lost) ||
      (may_be_redrawn && lean_of(model, elements).value_or(Lean{0, 1}).is_worth_more_draws()))
    return {};
  if (used > 1 || has_scaled_lane({model, shape, is_sparse, random}, elements, measure))
    return {.may_need_terms = true};
  return {used};
}

}  // namespace gradcheck::detail
