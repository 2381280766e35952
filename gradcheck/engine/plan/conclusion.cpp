#include <algorithm>
#include <cmath>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/diagnosis/clues.hpp>
#include <gradcheck/engine/judge/resolution.hpp>
#include <gradcheck/engine/plan/conclusion.hpp>
#include <gradcheck/engine/plan/long_steps.hpp>
#include <gradcheck/engine/plan/lost_elements.hpp>
#include <gradcheck/engine/plan/scaled_lanes.hpp>
#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/engine/truth/certified.hpp>
#include <gradcheck/engine/truth/extremes.hpp>

namespace gradcheck::detail {
namespace {

std::string all_elements(const Subject& subject) {
  return count_of(subject.variable.size(), "element");
}

std::optional<Bias> bias_of(const Subject& subject, const Screening& screening) {
  return subject.is_coarse() ? find_bias_by_long_steps(subject) : find_bias(subject, screening);
}

// A residual that the members' budgets cannot add up to, where the descent found nothing.
bool has_unexplained_group(const Subject& subject, const Screening& screening,
                           const Settlement& settlement) {
  if (screening.is_by_element()) return false;
  const double typical = subject.model.scale().typical;
  const std::vector<pass::GroupBudget> budgets = screening.group_budgets(subject, std::nullopt);
  for (std::size_t d = 0; d < budgets.size(); ++d) {
    const Reading& reading = screening.readings[d];
    if (settlement.had_suspect[reading.block] || reading.truth.kink) continue;
    const double excess = std::abs(reading.residual()) - 2 * reading.truth.error;
    if (excess > 2 * subject.model.relative_budget() * reading.truth.terms &&
        excess > 4 * typical * std::sqrt(budgets[d].budgets))
      return true;
  }
  return false;
}

Kinks kinks_of(const Subject& subject, const Screening& screening) {
  Kinks kinks{{},
              screening.cover == Screening::Cover::Ties,
              subject.blocks.size() > 1,
              subject.survey.noise,
              screening.kinked_members};
  for (const Measured& measured : screening.elements) {
    if (measured.truth.kink) {
      kinks.elements.push_back(
          {measured.element, measured.kernel, subject.budget(measured).failing});
    } else if (measured.truth.term_count == 0 && measured.kernel == 0 &&
               (kinks.interact || subject.has_peers()) &&
               screening.cover == Screening::Cover::Exhaustive) {
      kinks.possible.push_back({measured.element, 0, subject.budget(measured).failing / 16});
    }
  }
  return kinks;
}

std::string remark(const Subject& subject, const Screening& screening, const Kinks& kinks) {
  if (subject.model.rule().truth_is_zero && !kinks.any())
    return "the true gradient is zero at these inputs, or too small to move the outputs";
  if (subject.is_coarse())
    return "the op has no reference, so its own forward kernel was differenced";
  if (screening.cover == Screening::Cover::Certified && !kinks.any()) return kCertifiedRemark;
  if (kinks.in_groups) return "the input has ties or kinks, so equal values were moved together";
  if (!kinks.any()) return "";
  return count_of(std::ssize(kinks.elements), "element") +
         " on a kink, where any valid choice passes";
}

std::vector<WrongElement> furthest_off(const Subject& subject,
                                       const std::vector<Measured>& elements) {
  std::vector<WrongElement> worst;
  for (const Measured& measured : elements) {
    const double used = measured.budget_used(subject.budget(measured).failing);
    if (!is_among_worst(worst, used)) continue;
    keep_if_among_worst(worst, {subject.variable.shape.coordinates(measured.element),
                                measured.kernel, measured.truth.value, used});
  }
  return worst;
}

// Throws OpFailure if the reference differs in Real.
void require_sound_reference(const Subject& subject, const std::vector<Measured>& elements) {
  Oracle& oracle = subject.oracle;
  if (oracle.has_real_within(kLargestCaseInReal / most_terms(elements)) &&
      oracle.budget().remaining() > 0) {
    oracle.in_real();
  }
}

void require_infinities_selected(const Subject& subject, const std::vector<WrongElement>& worst) {
  if (!subject.oracle.has_infinities()) return;
  std::vector<Index> wrong;
  wrong.reserve(worst.size());
  for (const WrongElement& element : worst)
    wrong.push_back(subject.variable.shape.position(element.coordinates));
  std::vector<Index> zeros;
  for (Index i = 0; i < subject.variable.size(); ++i) {
    if (subject.candidate.gradient.at(i) == 0) zeros.push_back(i);
  }
  subject.oracle.require_infinities_selected(subject.input, wrong, zeros);
}

Judgement blame(const Subject& subject, const Screening& screening, std::string description,
                Index count, std::vector<WrongElement> worst) {
  require_sound_reference(subject, screening.elements);
  require_sound_differences(subject.oracle, subject.input, worst);
  require_infinities_selected(subject, worst);
  Judgement judgement =
      Judgement::fail({subject.variable.name, std::move(description), count, std::move(worst)});
  judgement.clues = std::make_shared<Clues>(Clues::of(subject, screening));
  if (subject.oracle.has_infinities())
    judgement.message =
        "some outputs are infinite and constant, so their upstream gradient must not count";
  return judgement;
}

// What is left once no element is wrong by itself.
Judgement judge_as_a_whole(const Subject& subject, const Screening& screening,
                           const Settlement& settlement, const Kinks& kinks) {
  // Sums over the elements would hold the effects of those choices.
  if (settlement.doubt && settlement.doubt->reason == Reason::RoundedChoices)
    return *settlement.doubt;
  const bool unexplained = has_unexplained_group(subject, screening, settlement);
  if (unexplained && subject.blocks.count() > 1 && !subject.is_coarse() && !kinks.any())
    throw WrongBlocks{};
  if (const std::optional<Bias> bias = bias_of(subject, screening)) {
    if (settlement.truth_was_mistaken && !screening.is_by_element())
      return Judgement::inconclusive(Reason::CoarseDifferences, describe_coarse(subject.model));
    if (!bias->is_certain)
      return Judgement::inconclusive(Reason::IllConditioned, bias->description);
    return blame(subject, screening, bias->description, 0,
                 furthest_off(subject, screening.elements));
  }
  if (std::vector<WrongElement> lost = find_lost_elements(subject, screening); !lost.empty()) {
    const Index count = std::ssize(lost);
    return blame(
        subject, screening,
        "a whole row, column or tail is zero, or part of a small one, and the truth is not", count,
        std::move(lost));
  }
  if (std::optional<ScaledLane> lane = find_scaled_lane(subject, screening)) {
    const Index count = std::ssize(lane->confirmed);
    return blame(subject, screening, lane->description, count, std::move(lane->confirmed));
  }
  // Terms that cancel leave their rounding, but an input that is never read has no terms.
  if (subject.model.rule().truth_is_zero && !kinks.any() && quantile(subject.kernel, 1) > 0 &&
      subject.oracle.ignores(subject.input)) {
    return *judge_nonzero(subject.variable, subject.candidate.gradient,
                          "though no output depends on this input");
  }
  if (settlement.doubt) return *settlement.doubt;
  Resolution resolution(subject, screening);
  // A wrong term spoils its whole lane, so no group can hide it.
  if (subject.is_sparse()) resolution.groups = 0;
  if (unexplained) resolution.groups = std::max(resolution.groups, 1 + kF32Unit);
  Judgement judgement = judge_resolution(subject, resolution);
  if (judgement.verdict == Verdict::Pass && resolution.drowned == 0)
    judgement.message = remark(subject, screening, kinks);
  return judgement;
}

}  // namespace

InputFindings conclude(const Subject& subject, Screening& screening) {
  // A certified truth shows a bias at no cost, where each of many near misses takes evaluations.
  const Settlement settlement = settle(subject, screening.elements, [&] {
    return screening.cover == Screening::Cover::Certified &&
           find_bias(subject, screening).value_or(Bias{}).is_certain;
  });
  InputFindings findings{{},
                         kinks_of(subject, screening),
                         std::nullopt,
                         {subject.blocks.structure()},
                         most_terms(screening.elements)};
  if (!settlement.confirmed.empty()) {
    findings.judgement = blame_elements(subject, screening, settlement);
    findings.kinks = {};
    return findings;
  }
  findings.judgement = judge_as_a_whole(subject, screening, settlement, findings.kinks);
  if (!subject.is_coarse() && screening.is_by_element())
    findings.lean = lean_of(subject.model, screening.elements);
  return findings;
}

Judgement blame_elements(const Subject& subject, const Screening& screening,
                         const Settlement& settlement) {
  const std::string description =
      fmt::format("{}{} of {} over budget", screening.has_every_suspect ? "" : "at least ",
                  settlement.over_budget, all_elements(subject));
  Judgement judgement =
      blame(subject, screening, description, settlement.over_budget, settlement.confirmed);
  judgement.clues->is_undercount = !screening.has_every_suspect;
  return judgement;
}

// A sum that holds a NaN says nothing, so such elements are examined directly.
std::optional<Judgement> judge_non_finite(const Subject& subject) {
  constexpr std::size_t kExamined = 16;
  const Tensor& gradient = subject.candidate.gradient;
  const std::vector<Index> positions = gradient.non_finite_positions();
  if (positions.empty()) return std::nullopt;
  const Index count = std::ssize(positions);
  const DeviceArray<double>& rounding = subject.model.scale().output_rounding;
  std::vector<Measured> elements;
  for (const Index i : std::span(positions).first(std::min(positions.size(), kExamined))) {
    elements.push_back({i, gradient.at(i), {}, rounding.size() > 0 ? rounding.download(i) : 0});
  }
  const Settlement settlement = settle(subject, elements);
  if (settlement.confirmed.empty())
    return settlement.doubt.value_or(
        Judgement::inconclusive(Reason::NoDerivative, "an element that is not finite"));
  require_sound_reference(subject, elements);
  return Judgement::fail({subject.variable.name,
                          fmt::format("{} of {} not finite", count, all_elements(subject)), count,
                          settlement.confirmed});
}

std::optional<Judgement> judge_nonzero(const Variable& variable, const Tensor& gradient,
                                       const std::string& why) {
  FaultCollector collector(variable.name, variable.shape);
  for (Index i = 0; i < variable.size(); ++i) collector.compare(i, gradient.at(i), 0, 0);
  if (!collector.found_any()) return std::nullopt;
  return Judgement::fail(collector.fault("not zero, " + why));
}

}  // namespace gradcheck::detail
