#include <algorithm>
#include <cmath>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/judge/resolution.hpp>
#include <gradcheck/engine/judge/slope_fit.hpp>
#include <gradcheck/engine/judge/tally.hpp>
#include <gradcheck/engine/judge/tangent_check.hpp>
#include <gradcheck/engine/noise/scale.hpp>
#include <gradcheck/engine/statistics.hpp>

namespace gradcheck::detail {

Judgement judge_tangent(const Oracle& oracle, const TangentTruths& truths,
                        const Computation& computation, int number, const Tensor& tangent,
                        const Allowance& allowance) {
  const Problem& problem = oracle.problem();
  const Slot& slot = problem.outputs[number];
  if (!is_float(slot.dtype)) return {Verdict::Skipped};
  const Index first = total_size(std::span(problem.outputs).first(number));
  ErrorModel model(slot.dtype, computation, oracle.config());
  // A kernel may compute from its rounded output.
  const auto output_rounding = [&](Index j) {
    return std::max(
        truths.output_rounding(j),
        allowance.errors.empty() ? 0 : allowance.errors[j - first] / model.rule().element_unit);
  };
  std::vector<Index> judged;
  std::vector<double> terms;
  std::vector<double> roundings;
  for (Index j = first; j < first + tangent.size(); ++j) {
    if (problem.upstream.data()[j] == 0) continue;
    judged.push_back(j);
    terms.push_back(truths[j].terms);
    roundings.push_back(output_rounding(j));
  }
  if (judged.empty()) return {Verdict::Skipped};
  const double typical = typical_magnitude(terms);
  model.set_scale({.typical = typical > 0 ? typical : 1,
                   .condition = truths.condition(),
                   .term_count = terms_per_output(problem, slot),
                   .output_rounding = problem.executor.upload(std::move(roundings))});

  model.allow(problem.executor, {.slope = allowance.slope});

  Tally tally(slot, "tangent");
  std::vector<Sample> samples;
  std::vector<double> resolutions;
  Index unresolved = 0;
  for (const Index j : judged) {
    const Estimate& truth = truths[j];
    if (!(std::abs(truth.value) < model.format().safely_below_largest())) continue;
    const double rounding = output_rounding(j);
    const Budget allowed = model.rule().budget(truth, rounding, truths.sensitivity(j));
    const double budget = allowed.passing;
    const double actual = tangent.at(j - first);
    tally.add(j - first, actual, truth, allowance.applied_to(allowed, j - first));
    const double length =
        detail::reference_size(model.scale().typical, std::max(std::abs(truth.value), truth.terms));
    const double hidden = std::max(budget + 2 * truth.error, std::abs(actual - truth.value));
    resolutions.push_back(std::min(hidden / length, 0x1p100));
    if (2 * truth.error > length) ++unresolved;
    if (truth.error > budget) continue;
    samples.push_back({0, truth.value, actual - truth.value,
                       truth.error + model.format().unit_roundoff * model.format().smallest_normal,
                       kDeviationPerBudget * budget, std::max(std::abs(truth.value), rounding / 4),
                       truth.value / length / length * model.scale().typical});
  }
  const std::optional<Judgement> objection = tally.objection("over budget");
  if (objection && objection->fault) return *objection;
  if (const auto allowed = model.bias_budget(1)) {
    if (const auto slope =
            significant_slope(samples, 1, *allowed, kPolicy.repeated_standard_errors))
      return Judgement::fail({.tensor = slot.name,
                              .description = "it is " + describe_slope(*slope, *allowed),
                              .quantity = "tangent"});
  }
  const double resolution = largest_ordinary(resolutions);
  if (objection) return *objection;
  if (resolutions.empty())
    return Judgement::inconclusive(Reason::GradientOverflows, "each has a true tangent");
  if (resolution > model.coarsest_resolution())
    return Judgement::inconclusive(Reason::CoarseDtype, describe_coarse(model));
  if (unresolved == 0) return {Verdict::Pass, "", resolution};
  return {Verdict::Pass,
          fmt::format("on kinks or in noise, {} of {} could not be judged",
                      count_of(unresolved, "tangent"), slot.name),
          resolution};
}

}  // namespace gradcheck::detail
