#include <cmath>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/judge/resolution.hpp>
#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/engine/truth/extremes.hpp>

namespace gradcheck::detail {

namespace {

Reason why_differences_are_coarse(const Subject& subject) {
  if (subject.oracle.config().step) return Reason::CoarseStep;
  if (subject.variable.coordinates.typical >= kLargestSurveyed) return Reason::ExtremeInputs;
  return subject.has_noisy_kernel() && !subject.is_sparse() ? Reason::CoarseForward
                                                            : Reason::CoarseDifferences;
}

}  // namespace

Resolution::Resolution(const Subject& subject, const Screening& screening) {
  const double typical = subject.model.scale().typical;
  std::vector<double> measured_budgets;
  double largest_drowned = 0;
  for (const Measured& measured : screening.elements) {
    const Estimate& truth = measured.truth;
    const double size = std::max(std::abs(truth.value), truth.terms);
    const double length = detail::reference_size(typical, size);
    // A large element is taken to be as ill-conditioned as a typical one.
    const double sensitivity = subject.model.scale().condition * size;
    const double usual =
        subject.model.rule().budget(truth, measured.output_rounding, sensitivity).passing;
    const double allowed = subject.budget(measured, sensitivity).passing;
    measured_budgets.push_back(usual / length);
    if (truth.kink) continue;
    const double certain = std::abs(measured.kernel - truth.value) - truth.error;
    if (certain > 0) budget_used = std::max(budget_used, std::min(1.0, certain / allowed));
    differences = std::max(differences, 2 * truth.error / length);
    const bool is_drowned = allowed > usual && certain > usual;
    drowned += is_drowned ? 1 : 0;
    double& largest = is_drowned ? largest_drowned : let_pass;
    largest = std::max(largest, std::min(1.0, std::abs(measured.kernel - truth.value) / length));
  }
  // Groups are descended to their worst elements, so those do not tell how many there are.
  if (!screening.is_by_element()) groups = largest_drowned;
  if (static_cast<double>(drowned) >
      kPolicy.share_left_out * static_cast<double>(subject.variable.size())) {
    let_pass = std::max(let_pass, largest_drowned);
    drowned = 0;
  }
  if (screening.is_by_element()) {
    budget = largest_ordinary(measured_budgets);
    return;
  }

  const DeviceArray<double> budgets = subject.executor().make(subject.variable.size());
  subject.executor().for_each(
      budgets.size(), pass::RelativeBudgets{subject.model.rule(), subject.kernel.data(),
                                            most_terms(screening.elements), budgets.data()});
  budget = largest_ordinary(budgets);
  budget = std::max(budget, screening.tie_budget);
  for (const Reading& reading : screening.readings) {
    if (reading.truth.kink) continue;
    // A fault has to cancel its own group's residual, and then outweigh another's.
    const double needed = 2 * std::abs(reading.residual()) + reading.truth.error;
    groups = std::max(groups, needed / reading.reference_size(typical));
  }
}

Judgement judge_resolution(const Subject& subject, const Resolution& resolution) {
  const double limit = subject.model.coarsest_resolution();
  if (resolution.value() <= limit) {
    return {.verdict = Verdict::Pass,
            .message = resolution.drowned == 0
                           ? ""
                           : fmt::format("the resolution leaves out {} that this drowns",
                                         count_of(resolution.drowned, "element")),
            .resolution = resolution.value(),
            .budget_used = resolution.budget_used};
  }
  Reason reason = Reason::CoarseGroups;
  if (resolution.budget > limit) {
    reason = subject.model.rule().is_fixed ? Reason::CoarseTolerance : Reason::CoarseDtype;
  } else if (subject.is_coarse()) {
    reason = Reason::CoarseForward;
  } else if (resolution.budget + resolution.differences > limit) {
    reason = why_differences_are_coarse(subject);
  } else if (resolution.let_pass > limit) {
    return Judgement::inconclusive(Reason::IllConditioned, "many elements are far off");
  }
  Judgement judgement = Judgement::inconclusive(reason, describe_coarse(subject.model));
  judgement.resolution = resolution.value();
  return judgement;
}

std::string describe_coarse(const ErrorModel& model) {
  return fmt::format("an error of {:.0f}% of a typical element could hide",
                     100 * model.coarsest_resolution());
}

Judgements within_max_resolution(Judgements judgements, const GradientCheckConfig& config) {
  if (!config.max_resolution || verdict_of(judgements) != Verdict::Pass) return judgements;
  for (Judgement& judgement : judgements) {
    if (!(judgement.resolution > config.max_resolution)) continue;
    const std::string label = judgement.label;
    judgement = Judgement::inconclusive(
        Reason::MaxResolution,
        fmt::format("no fault was found, but the resolution is {:.1e}, where {:g} was asked for",
                    *judgement.resolution, *config.max_resolution));
    judgement.label = label;
  }
  return judgements;
}

}  // namespace gradcheck::detail
