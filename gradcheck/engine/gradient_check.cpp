#include <algorithm>
#include <cmath>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/bias.hpp>
#include <gradcheck/engine/gradient_check.hpp>
#include <gradcheck/engine/resolution.hpp>
#include <gradcheck/engine/scale.hpp>
#include <gradcheck/engine/suspects.hpp>

namespace gradcheck::detail {
namespace {

// A block gets as many groups as keep groups times elements within this, and at least 16.
constexpr Index kScreeningWork = Index{1} << 23;
constexpr Index kScreeningWorkInReal = Index{1} << 16;
constexpr Index kLeastGroups = 16;
// The reference is compared with itself in Real up to this many elements, and before a kernel is
// blamed, up to this many terms.
constexpr Index kAlwaysCompared = Index{1} << 12;
constexpr Index kComparedBeforeBlame = kLargestCaseInReal;

Judgement inconclusive(std::string why, std::optional<double> resolution = std::nullopt) {
  return {Verdict::Inconclusive, std::move(why), resolution};
}

bool always_real(const Oracle& oracle, const ErrorModel& model) {
  return oracle.has_real_within(std::numeric_limits<Index>::max()) &&
         (oracle.config().precision == Precision::Real || model.needs_real());
}

// Builds the instruments for one input, and gives them to `use`. If the blocks turn out not to be
// independent, it starts again without them.
template <class Use>
auto with_subject(Oracle& oracle, int input, const DeviceArray<double>& kernel, ErrorModel& model,
                  const Use& use) {
  const Survey survey(oracle, input);
  const auto attempt = [&](const Blocks& blocks) {
    model.set_scale(guess_scale(oracle, input, survey, blocks, kernel));
    Differentiator differentiator(oracle, input, survey, blocks, always_real(oracle, model));
    return use(Subject{oracle, oracle.problem().inputs[input], blocks, differentiator, model,
                       kernel, oracle.problem().random.stream("probes").stream(input)});
  };
  try {
    return attempt(Blocks::discover(oracle, input, std::max(survey.spacing, 0x1p-12)));
  } catch (const WrongBlocks&) {
    return attempt(Blocks::whole(oracle.problem(), input));
  }
}

class GradientCheck {
 public:
  GradientCheck(const Subject& subject, int input, const Tensor& gradient)
      : subject_(subject), input_(input), gradient_(gradient) {}

  Judgement run() const {
    if (std::optional<Judgement> judgement = judge_non_finite()) return *judgement;
    EvaluationBudget& budget = subject_.oracle.budget();
    Index groups = first_group_count();
    if (!subject_.oracle.config().max_evaluations) budget.limit += kEvaluationsPerGroup * groups;
    while (true) {
      const Index used = budget.used;
      bool more_groups_would_help = false;
      Judgement judgement = judge(groups, more_groups_would_help);
      if (!more_groups_would_help || 4 * (budget.used - used) > budget.remaining())
        return judgement;
      groups = std::min(4 * groups, subject_.blocks.size());
    }
  }

 private:
  // Enough for a ladder to try several runs.
  static constexpr Index kEvaluationsPerGroup = 48;
  // In budgets.
  static constexpr double kNearMiss = 16;

  Index first_group_count() const {
    const Oracle& oracle = subject_.oracle;
    const Index work =
        subject_.differentiator.is_always_real() ? kScreeningWorkInReal : kScreeningWork;
    Index groups =
        oracle.config().groups.value_or(std::max(kLeastGroups, work / oracle.problem().size()));
    if (oracle.config().max_evaluations) groups = std::min(groups, oracle.budget().remaining() / 8);
    return std::clamp<Index>(groups, 1, subject_.blocks.size());
  }

  // A sum that holds a NaN says nothing, so such elements are examined directly.
  std::optional<Judgement> judge_non_finite() const {
    constexpr std::size_t kExamined = 16;
    const std::vector<Index> positions = gradient_.non_finite_positions();
    if (positions.empty()) return std::nullopt;
    const Index count = std::ssize(positions);
    const DeviceArray<double>& rounding = subject_.model.scale().output_rounding;
    std::vector<Measured> elements;
    for (const Index i : std::span(positions).first(std::min(positions.size(), kExamined))) {
      elements.push_back({i, gradient_.at(i), {}, rounding.size() > 0 ? rounding.download(i) : 0});
    }
    const Settlement settlement = settle(subject_, elements);
    if (settlement.confirmed.empty()) return inconclusive(settlement.doubt);
    return blame(fmt::format("{} of {} not finite", count, all_elements()), count,
                 settlement.confirmed, elements);
  }

  Judgement judge(Index groups, bool& more_groups_would_help) const {
    Screening screening(subject_, groups);
    const double typical = screening.typical_terms(subject_);
    subject_.model.set_typical(typical > 0 ? typical
                                           : scale_of_zero_gradient(subject_.oracle, input_));

    const Settlement settlement = settle(subject_, screening.elements);
    if (!settlement.confirmed.empty()) {
      return blame(
          fmt::format("{}{} of {} over budget", screening.is_exhaustive() ? "" : "at least ",
                      settlement.over_budget, all_elements()),
          settlement.over_budget, settlement.confirmed, screening.elements);
    }
    const bool unexplained = has_unexplained_group(screening, settlement);
    if (unexplained && subject_.blocks.count() > 1) throw WrongBlocks{};
    if (const std::optional<Bias> bias = find_bias(subject_, screening)) {
      if (bias->is_certain) {
        return blame(bias->description, 0, furthest_off(screening.elements), screening.elements);
      }
      return inconclusive(bias->description +
                          ", but the rounding of the output could explain "
                          "that; use a wider dtype or other inputs");
    }
    if (!settlement.doubt.empty()) return inconclusive(settlement.doubt);

    const Index kinks = count_kinks(screening);
    if (kinks > 0 && subject_.blocks.size() > 1) {
      return inconclusive(
          "the inputs lie on a tie or a shared kink, where many gradients are "
          "valid; use Domain::distinct() or other inputs");
    }
    const Resolution resolution(subject_, screening);
    if (resolution.value() <= 1 && !unexplained) {
      return {Verdict::Pass, remark(kinks, typical), resolution.value()};
    }
    more_groups_would_help =
        !screening.is_exhaustive() && resolution.budget + resolution.differences <= 1;
    return inconclusive(why_unresolved(resolution), resolution.value());
  }

  // A residual that the members' budgets cannot add up to, where the descent found nothing.
  bool has_unexplained_group(const Screening& screening, const Settlement& settlement) const {
    if (screening.is_exhaustive()) return false;
    const double typical = subject_.model.scale().typical;
    const std::vector<pass::GroupBudget> budgets = screening.group_budgets(subject_, std::nullopt);
    for (std::size_t d = 0; d < budgets.size(); ++d) {
      const Reading& reading = screening.readings[d];
      if (settlement.had_suspect[reading.block]) continue;
      const double excess = std::abs(reading.residual()) - 2 * reading.truth.error;
      if (excess > 2 * subject_.model.relative_budget() * reading.truth.terms &&
          excess > 4 * typical * std::sqrt(budgets[d].budgets))
        return true;
    }
    return false;
  }

  static Index count_kinks(const Screening& screening) {
    return std::ranges::count_if(screening.readings, [](const Reading& r) { return r.truth.kink; });
  }

  static std::string remark(Index kinks, double typical) {
    if (typical == 0)
      return "the true gradient is zero at these inputs, or too small to move the outputs";
    if (kinks == 0) return "";
    return count_of(kinks, "element") + " on a kink, where any value between the two slopes passes";
  }

  std::string why_unresolved(const Resolution& resolution) const {
    const GradientCheckConfig& config = subject_.oracle.config();
    const std::string hidden = "an error as large as a typical element could hide ";
    if (resolution.budget > 1) {
      return hidden + (config.rtol || config.atol ? "inside the given tolerance; lower it"
                                                  : "inside the rounding of this dtype; use a "
                                                    "wider one, or better conditioned inputs");
    }
    if (resolution.budget + resolution.differences > 1) {
      return hidden + (config.step
                           ? "inside the error of the given step; change it, or leave it out"
                           : "inside the error of the finite differences, as at a jump or in "
                             "noise; use other inputs, or Precision::Real");
    }
    return "a fault could hide inside a group; raise max_evaluations";
  }

  std::string all_elements() const { return count_of(subject_.variable.size(), "element"); }

  std::vector<WrongElement> furthest_off(const std::vector<Measured>& elements) const {
    std::vector<WrongElement> worst;
    for (const Measured& measured : elements) {
      const Estimate& truth = measured.truth;
      const double used =
          std::abs(measured.kernel - truth.value) / (subject_.budget(measured).full + truth.error);
      if (!is_among_worst(worst, used)) continue;
      keep_if_among_worst(worst, {subject_.variable.shape.coordinates(measured.element),
                                  measured.kernel, truth.value, used});
    }
    return worst;
  }

  Judgement blame(std::string description, Index count, std::vector<WrongElement> worst,
                  const std::vector<Measured>& elements) const {
    Oracle& oracle = subject_.oracle;
    if (oracle.has_real_within(kComparedBeforeBlame / most_terms(elements)) &&
        oracle.budget().remaining() > 0) {
      oracle.in_real();
    }
    const bool is_near_miss = count > 0 && worst.front().budget_used < kNearMiss &&
                              std::abs(worst.front().actual - worst.front().expected) <
                                  std::abs(worst.front().expected) / 16;
    return {
        .verdict = Verdict::Fail,
        .message = is_near_miss ? "the errors are small, so the formula may be right but lose "
                                  "accuracy, as from a rounded output or saved value"
                                : "",
        .fault = Fault{subject_.variable.name, std::move(description), count, std::move(worst)}};
  }

  const Subject& subject_;
  int input_;
  const Tensor& gradient_;
};

// With no output to weigh, the truth is zero without a look.
Judgement judge_without_upstream(const Oracle& oracle, int input, const Tensor& gradient) {
  const Variable& variable = oracle.problem().inputs[input];
  FaultCollector collector(variable.name, variable.shape);
  for (Index i = 0; i < variable.size(); ++i) collector.compare(i, gradient.at(i), 0, 0);
  if (collector.found_any()) {
    return {.verdict = Verdict::Fail, .fault = collector.fault("not zero, with nothing upstream")};
  }
  if (oracle.problem().output_count() == 0) return {Verdict::Pass, "the outputs are empty", 0};
  return inconclusive("the upstream gradient is all zeros, which hides every fault; give another");
}

}  // namespace

Judgement check_gradient(Oracle& oracle, int input, const Tensor& gradient, ErrorModel& model) {
  if (oracle.problem().weighted_outputs == 0)
    return judge_without_upstream(oracle, input, gradient);
  const Executor& executor = oracle.problem().executor;
  const DeviceArray<double> finite = executor.widen({&gradient, 1});
  executor.for_each(finite.size(), pass::ZeroNonFinite{finite.data()});
  try {
    if (oracle.has_real_within(kAlwaysCompared)) oracle.in_real();
    return with_subject(oracle, input, finite, model, [&](const Subject& subject) {
      return GradientCheck(subject, input, gradient).run();
    });
  } catch (const Undecidable& reason) {
    return inconclusive(reason.what());
  }
}

std::vector<std::optional<double>> true_gradient(Oracle& oracle, int input,
                                                 std::span<const Index> elements,
                                                 ErrorModel model) {
  std::vector<std::optional<double>> values(elements.size());
  if (oracle.problem().weighted_outputs == 0) {
    std::ranges::fill(values, 0.0);
    return values;
  }
  const DeviceArray<double> no_hint =
      oracle.problem().executor.zeros(oracle.problem().inputs[input].size());
  try {
    const auto estimates = with_subject(oracle, input, no_hint, model, [&](const Subject& subject) {
      return measure_carefully(subject, elements);
    });
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (estimates[i].is_settled(model.scale().typical)) values[i] = estimates[i].value;
    }
  } catch (const Undecidable&) {
    return values;
  }
  return values;
}

}  // namespace gradcheck::detail
