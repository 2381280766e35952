#include <algorithm>
#include <cmath>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/bias.hpp>
#include <gradcheck/engine/certified.hpp>
#include <gradcheck/engine/descent.hpp>
#include <gradcheck/engine/diagnosis.hpp>
#include <gradcheck/engine/extremes.hpp>
#include <gradcheck/engine/gradient_check.hpp>
#include <gradcheck/engine/jumps.hpp>
#include <gradcheck/engine/long_steps.hpp>
#include <gradcheck/engine/resolution.hpp>
#include <gradcheck/engine/scale.hpp>
#include <gradcheck/engine/single_group.hpp>
#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/engine/structure.hpp>
#include <gradcheck/engine/suspects.hpp>
#include <gradcheck/engine/sweep.hpp>
#include <gradcheck/engine/tie_screening.hpp>
#include <gradcheck/engine/zero_slices.hpp>

namespace gradcheck::detail {
namespace {

// A block gets as many groups as keep groups times elements within this, and at least 16.
constexpr Index kScreeningWork = Index{1} << 23;
constexpr Index kScreeningWorkInReal = Index{1} << 16;
constexpr Index kLeastGroups = 16;
// Blocks whose groups would be larger are cut into tiles of about the second size, if they can be.
constexpr Index kLargestUntiledGroup = 128;
constexpr Index kTileSize = 64;
// The reference is compared with itself in Real up to this many elements, and before a kernel is
// blamed, up to this many terms.
constexpr Index kAlwaysCompared = Index{1} << 12;
constexpr Index kComparedBeforeBlame = kLargestCaseInReal;

bool always_real(const Oracle& oracle, const ErrorModel& model) {
  return oracle.has_real_within(std::numeric_limits<Index>::max()) &&
         (oracle.config().precision == Precision::Real || model.needs_real());
}

// Builds the instruments for one input, and gives them to `use`. If the blocks turn out not to be
// independent, it starts again without them.
template <class Use>
auto with_subject(Oracle& oracle, int input, const Candidate& candidate, ErrorModel& model,
                  const Use& use) {
  const Problem& problem = oracle.problem();
  const DeviceArray<double> kernel = problem.executor.widen({&candidate.gradient, 1});
  problem.executor.for_each(kernel.size(), pass::ZeroNonFinite{kernel.data()});
  const Survey survey(oracle, input);
  const auto attempt = [&](const Blocks& blocks) {
    model.set_scale(guess_scale(oracle, input, survey, blocks, kernel));
    model.allow(problem.executor, candidate.allowance);
    Differentiator differentiator(oracle, input, survey, blocks, always_real(oracle, model));
    return use(Subject{oracle, input, problem.inputs[input], survey, blocks, differentiator, model,
                       candidate, kernel, problem.random.stream("probes").stream(input)});
  };
  try {
    return attempt(find_blocks(oracle, input, trial_spacing(problem, survey)));
  } catch (const WrongBlocks&) {
    return attempt(Blocks(problem, input));
  }
}

class GradientCheck {
 public:
  explicit GradientCheck(const Subject& subject) : subject_(subject) {}

  Judgement run() const {
    if (std::optional<Judgement> judgement = judge_non_finite()) return *judgement;
    EvaluationBudget& budget = subject_.oracle.budget();
    Index groups = first_group_count();
    if (!subject_.oracle.config().max_evaluations) budget.limit += kEvaluationsPerGroup * groups;
    if (std::optional<Judgement> judgement = judge_as_single_groups(groups)) return *judgement;
    if (groups < subject_.blocks.size() && may_use_f64_backward()) {
      if (std::optional<Screening> screening = screen_by_f64_backward(subject_)) {
        Judgement judgement = judge(*screening).judgement;
        if (judgement.verdict != Verdict::Inconclusive) return judgement;
      }
    }
    if (std::optional<Judgement> judgement = judge_by_tiles(groups)) return *judgement;
    return judge_by_ever_more_groups(groups);
  }

 private:
  // Enough for a ladder to try several runs.
  static constexpr Index kEvaluationsPerGroup = 48;
  // In budgets.
  static constexpr double kNearMiss = 16;

  struct Round {
    Judgement judgement;
    bool more_groups_would_help = false;
  };

  bool is_coarse() const { return subject_.oracle.problem().forward.is_coarse(); }

  // A config with few groups wants speed, which single groups and tiles give.
  bool must_use_groups() const { return subject_.oracle.config().groups >= kLeastGroups; }

  // On a device, more groups cost less than taking a gradient through the host.
  bool may_use_f64_backward() const {
    return subject_.candidate.in_f64 && subject_.executor().device().is_cpu() &&
           subject_.oracle.chooses_steps();
  }

  Index first_group_count() const {
    const Oracle& oracle = subject_.oracle;
    const Index work =
        subject_.differentiator.is_always_real() ? kScreeningWorkInReal : kScreeningWork;
    Index groups =
        oracle.config().groups.value_or(std::max(kLeastGroups, work / oracle.problem().size()));
    if (oracle.config().max_evaluations) groups = std::min(groups, oracle.budget().remaining() / 8);
    return std::clamp<Index>(groups, 1, subject_.blocks.size());
  }

  // Nothing if more groups must decide. They also give a small case its exact count of faults.
  std::optional<Judgement> judge_as_single_groups(Index groups) const {
    if (subject_.blocks.size() <= kLeastGroups || must_use_groups() ||
        !SingleGroups::suit(subject_))
      return std::nullopt;
    const bool is_small = groups == subject_.blocks.size();
    // An element with no gradient may be tied with others in a way that no group shows.
    if (is_small && count_nonzero_claims() < subject_.variable.size()) return std::nullopt;
    const double guess = subject_.model.scale().typical;
    const SingleGroups single_groups(subject_);
    if (const std::optional<double> resolution = single_groups.resolution();
        resolution && *resolution <= 1)
      return Judgement{.verdict = Verdict::Pass,
                       .resolution = resolution,
                       .budget_used = single_groups.budget_used()};
    if (std::optional<Screening> screening =
            is_small ? std::nullopt : single_groups.with_suspects()) {
      const Settlement settlement = settle(subject_, screening->elements);
      if (!settlement.confirmed.empty()) return blame_elements(*screening, settlement);
    }
    subject_.model.set_typical(guess);
    return std::nullopt;
  }

  Index count_nonzero_claims() const {
    const DeviceArray<double>& kernel = subject_.kernel;
    return subject_.executor().reduce(kernel.size(), pass::FindNonzero{kernel.data()}).count;
  }

  // Nothing if the op has no windows, or the whole blocks must decide.
  std::optional<Judgement> judge_by_tiles(Index groups) const {
    Oracle& oracle = subject_.oracle;
    if (subject_.blocks.size() <= kLargestUntiledGroup * groups || is_coarse() ||
        must_use_groups() || subject_.differentiator.is_always_real())
      return std::nullopt;
    const std::optional<Blocks> tiles =
        find_tiles(oracle, subject_.input, trial_spacing(oracle.problem(), subject_.survey),
                   subject_.blocks, kTileSize);
    if (!tiles || 8 * tiles->colour_count() > oracle.budget().remaining()) return std::nullopt;
    const double guess = subject_.model.scale().typical;
    try {
      Differentiator differentiator(oracle, subject_.input, subject_.survey, *tiles, false);
      const Index per_tile = std::clamp<Index>(groups / 2 / tiles->colour_count(), 1,
                                               std::max<Index>(1, tiles->size() / 16));
      Judgement judgement = GradientCheck(subject_.with_blocks(*tiles, differentiator))
                                .judge_by_ever_more_groups(per_tile);
      if (judgement.verdict != Verdict::Inconclusive) return judgement;
    } catch (const WrongBlocks&) {
      subject_.model.set_typical(guess);
    }
    return std::nullopt;
  }

  Judgement judge_by_ever_more_groups(Index groups) const {
    const EvaluationBudget& budget = subject_.oracle.budget();
    for (; groups < subject_.blocks.size(); groups *= 4) {
      const Index used = budget.used;
      auto [judgement, more_groups_would_help] = judge_by_groups(groups);
      if (!more_groups_would_help || 4 * (budget.used - used) > budget.remaining())
        return judgement;
    }
    return judge_by_elements();
  }

  // A sum that holds a NaN says nothing, so such elements are examined directly.
  std::optional<Judgement> judge_non_finite() const {
    constexpr std::size_t kExamined = 16;
    const Tensor& gradient = subject_.candidate.gradient;
    const std::vector<Index> positions = gradient.non_finite_positions();
    if (positions.empty()) return std::nullopt;
    const Index count = std::ssize(positions);
    const DeviceArray<double>& rounding = subject_.model.scale().output_rounding;
    std::vector<Measured> elements;
    for (const Index i : std::span(positions).first(std::min(positions.size(), kExamined))) {
      elements.push_back({i, gradient.at(i), {}, rounding.size() > 0 ? rounding.download(i) : 0});
    }
    const Settlement settlement = settle(subject_, elements);
    if (settlement.confirmed.empty()) return Judgement::inconclusive(settlement.doubt);
    require_sound_reference(elements);
    Fault fault{subject_.variable.name, fmt::format("{} of {} not finite", count, all_elements()),
                count, settlement.confirmed, diagnose_non_finite(gradient, positions)};
    fault.map = ErrorMap(gradient.shape());
    for (const Index i : positions) fault.map.add(i, HUGE_VAL);
    return Judgement::fail(std::move(fault));
  }

  // `typical` is 0 if no slope showed. Tells whether the gradient has a size of its own.
  bool take_typical(double typical) const {
    // A narrow kernel's rounding can swallow every slope, which does not make them zero.
    if (is_coarse() && typical == 0) typical = typical_magnitude(subject_.kernel);
    if (is_coarse() && typical == 0 && subject_.survey.responds)
      typical = subject_.model.scale().typical;
    subject_.model.set_typical(
        typical > 0 ? typical : scale_of_zero_gradient(subject_.oracle, subject_.input));
    return typical > 0;
  }

  Judgement judge_by_elements() const {
    bool truth_is_zero = false;
    Screening screening = [&] {
      ElementTruths truths = measure_every_element(subject_);
      if (!is_coarse() && subject_.oracle.chooses_steps()) accept_jumps(subject_, truths);
      truth_is_zero = !take_typical(typical_terms(subject_, truths));
      return screen_elements(subject_, truths);
    }();
    return judge(screening, truth_is_zero).judgement;
  }

  Round judge_by_groups(Index groups) const {
    Screening screening = screen_groups(subject_, groups);
    const bool is_smooth = screening.kink_count() == 0 || is_coarse();
    const bool truth_is_zero = !take_typical(screening.typical_terms(subject_));
    if (is_smooth) {
      descend(subject_, screening);
      Round round = judge(screening, truth_is_zero);
      // Ties whose one-sided slopes happen to agree show only once a suspect is examined.
      // The bias test has then parted them.
      const std::optional<Fault>& fault = round.judgement.fault;
      if ((fault && fault->count > 0) || !kinks_of(screening).any() || is_coarse()) return round;
    }
    // Tiles that share outputs would part the ties.
    if (subject_.blocks.colour_count() > 1) throw WrongBlocks{};
    TieScreening tied = screen_with_ties(subject_, groups);
    Round round = judge(tied.screening, truth_is_zero);
    if (tied.fault && (!round.judgement.fault || round.judgement.fault->count == 0))
      return {Judgement::fail(*tied.fault)};
    return round;
  }

  std::optional<Bias> bias_of(const Screening& screening) const {
    return is_coarse() ? find_bias_by_long_steps(subject_) : find_bias(subject_, screening);
  }

  Round judge(Screening& screening, bool truth_is_zero = false) const {
    const Settlement settlement = settle(subject_, screening.elements, [&] {
      const std::optional<Bias> bias = bias_of(screening);
      return bias && bias->is_certain;
    });
    if (!settlement.confirmed.empty()) return {blame_elements(screening, settlement)};
    Round round = judge_as_a_whole(screening, settlement);
    Judgement& judgement = round.judgement;
    judgement.kinks = kinks_of(screening);
    if (!is_coarse()) judgement.lean = lean_of(subject_, screening);
    if (judgement.verdict == Verdict::Pass)
      judgement.message = remark(screening, judgement.kinks, truth_is_zero);
    return round;
  }

  // What is left once no element is wrong by itself.
  Round judge_as_a_whole(const Screening& screening, const Settlement& settlement) const {
    const bool unexplained = has_unexplained_group(screening, settlement);
    if (unexplained && subject_.blocks.count() > 1 && !is_coarse() && !kinks_of(screening).any())
      throw WrongBlocks{};
    if (const std::optional<Bias> bias = bias_of(screening)) {
      if (bias->is_certain)
        return {blame(screening, bias->description, 0, furthest_off(screening.elements))};
      return {Judgement::inconclusive(bias->description +
                                      ", but the rounding of the output could explain "
                                      "that; use a wider dtype or other inputs")};
    }
    if (std::vector<WrongElement> lost = find_lost_slices(subject_, screening); !lost.empty()) {
      const Index count = std::ssize(lost);
      return {blame(screening, "a whole row, column or tail is zero, and the truth is not", count,
                    std::move(lost))};
    }
    if (!settlement.doubt.empty()) return {Judgement::inconclusive(settlement.doubt)};

    const Resolution resolution(subject_, screening);
    if (resolution.value() <= 1 && !unexplained) {
      return {{.verdict = Verdict::Pass,
               .resolution = resolution.value(),
               .budget_used = resolution.budget_used}};
    }
    return {Judgement::inconclusive(why_unresolved(resolution), resolution.value()),
            !screening.is_by_element() && resolution.budget + resolution.differences <= 1};
  }

  // A residual that the members' budgets cannot add up to, where the descent found nothing.
  bool has_unexplained_group(const Screening& screening, const Settlement& settlement) const {
    if (screening.is_by_element()) return false;
    const double typical = subject_.model.scale().typical;
    const std::vector<pass::GroupBudget> budgets = screening.group_budgets(subject_, std::nullopt);
    for (std::size_t d = 0; d < budgets.size(); ++d) {
      const Reading& reading = screening.readings[d];
      if (settlement.had_suspect[reading.block] || reading.truth.kink) continue;
      const double excess = std::abs(reading.residual()) - 2 * reading.truth.error;
      if (excess > 2 * subject_.model.relative_budget() * reading.truth.terms &&
          excess > 4 * typical * std::sqrt(budgets[d].budgets))
        return true;
    }
    return false;
  }

  Kinks kinks_of(const Screening& screening) const {
    Kinks kinks{{},
                screening.cover == Screening::Cover::Ties,
                subject_.blocks.size() > 1,
                subject_.survey.noise,
                screening.kinked_members};
    for (const Measured& measured : screening.elements) {
      if (measured.truth.kink) {
        kinks.elements.push_back(
            {measured.element, measured.kernel, subject_.budget(measured).full});
      } else if (measured.truth.term_count == 0 && measured.kernel == 0 &&
                 (kinks.interact || subject_.has_peers()) &&
                 screening.cover == Screening::Cover::Exhaustive) {
        kinks.possible.push_back({measured.element, 0, subject_.budget(measured).full / 16});
      }
    }
    return kinks;
  }

  std::string remark(const Screening& screening, const Kinks& kinks, bool truth_is_zero) const {
    if (truth_is_zero && !kinks.any())
      return "the true gradient is zero at these inputs, or too small to move the outputs";
    if (is_coarse()) return "the op has no reference, so its own forward kernel was differenced";
    if (screening.cover == Screening::Cover::Certified)
      return "compared with the f64 backward, which finite differences confirmed";
    if (kinks.in_groups) return "the input has ties or kinks, so equal values were moved together";
    if (!kinks.any()) return "";
    return count_of(std::ssize(kinks.elements), "element") +
           " on a kink, where any valid choice passes";
  }

  std::string why_unresolved(const Resolution& resolution) const {
    const GradientCheckConfig& config = subject_.oracle.config();
    const std::string hidden = "an error as large as a typical element could hide ";
    if (resolution.budget > 1) {
      return hidden + (config.rtol || config.atol ? "inside the given tolerance; lower it"
                                                  : "inside the rounding of this dtype; use a "
                                                    "wider one, or better conditioned inputs");
    }
    if (is_coarse())
      return hidden +
             "inside the rounding of the forward kernel; give the op a reference, or an f64 "
             "forward kernel";
    if (resolution.budget + resolution.differences > 1) {
      return hidden + (config.step
                           ? "inside the error of the given step; change it, or leave it out"
                           : "inside the error of the finite differences, as at a jump or in "
                             "noise; use other inputs, or Precision::Real");
    }
    return "a fault could hide inside a group; check a smaller shape too, or raise max_evaluations";
  }

  std::string all_elements() const { return count_of(subject_.variable.size(), "element"); }

  std::vector<WrongElement> furthest_off(const std::vector<Measured>& elements) const {
    std::vector<WrongElement> worst;
    for (const Measured& measured : elements) {
      const double used = measured.budget_used(subject_.budget(measured).full);
      if (!is_among_worst(worst, used)) continue;
      keep_if_among_worst(worst, {subject_.variable.shape.coordinates(measured.element),
                                  measured.kernel, measured.truth.value, used});
    }
    return worst;
  }

  ErrorMap map_of(const std::vector<Measured>& elements) const {
    ErrorMap map(subject_.variable.shape);
    for (const Measured& measured : elements) {
      if (!measured.truth.kink)
        map.add(measured.element, measured.budget_used(subject_.budget(measured).full));
    }
    return map;
  }

  // Throws OpFailure if the reference differs in Real.
  void require_sound_reference(const std::vector<Measured>& elements) const {
    Oracle& oracle = subject_.oracle;
    if (oracle.has_real_within(kComparedBeforeBlame / most_terms(elements)) &&
        oracle.budget().remaining() > 0) {
      oracle.in_real();
    }
  }

  Judgement blame_elements(const Screening& screening, const Settlement& settlement) const {
    std::string description =
        fmt::format("{} of {} over budget", settlement.over_budget, all_elements());
    if (!screening.has_every_suspect)
      description = fmt::format("at least {}; {} were measured alone", description,
                                screening.elements.size());
    return blame(screening, description, settlement.over_budget, settlement.confirmed);
  }

  Judgement blame(const Screening& screening, std::string description, Index count,
                  std::vector<WrongElement> worst) const {
    require_sound_reference(screening.elements);
    const bool is_near_miss = count > 0 && worst.front().budget_used < kNearMiss &&
                              std::abs(worst.front().actual - worst.front().expected) <
                                  std::abs(worst.front().expected) / 16;
    Fault fault{subject_.variable.name, std::move(description), count, std::move(worst)};
    fault.diagnosis = diagnose(subject_, screening, fault);
    fault.map = map_of(screening.elements);
    Judgement judgement = Judgement::fail(std::move(fault));
    if (is_near_miss)
      judgement.message = "the errors are small: accuracy is lost, or a small term is wrong";
    return judgement;
  }

  const Subject& subject_;
};

// With no output to weigh, the truth is zero without a look.
Judgement judge_without_upstream(const Oracle& oracle, int input, const Tensor& gradient) {
  const Variable& variable = oracle.problem().inputs[input];
  FaultCollector collector(variable.name, variable.shape);
  for (Index i = 0; i < variable.size(); ++i) collector.compare(i, gradient.at(i), 0, 0);
  if (collector.found_any()) {
    return Judgement::fail(collector.fault("not zero, with nothing upstream"));
  }
  if (oracle.problem().output_count() == 0) return {Verdict::Pass, "the outputs are empty", 0};
  return Judgement::inconclusive(
      "the upstream gradient is all zeros, which hides every fault; give another");
}

}  // namespace

Judgement check_gradient(Oracle& oracle, int input, const Candidate& candidate, ErrorModel& model) {
  if (oracle.problem().weighted_outputs == 0)
    return judge_without_upstream(oracle, input, candidate.gradient);
  try {
    if (oracle.has_real_within(kAlwaysCompared)) oracle.in_real();
    Judgement judgement =
        with_subject(oracle, input, candidate, model, [&](const Subject& subject) {
          Judgement found = GradientCheck(subject).run();
          found.block_size = subject.blocks.size();
          return found;
        });
    if (!judgement.fault || !real_sides_with_kernel(oracle, input, judgement.fault->worst))
      return judgement;
    return Judgement::inconclusive(
        "the inputs are too large, too small or too far apart for finite differences; use other "
        "inputs");
  } catch (const Undecidable& reason) {
    return Judgement::inconclusive(reason.what());
  }
}

std::vector<std::optional<double>> true_gradient(Oracle& oracle, int input,
                                                 std::span<const Index> elements,
                                                 ErrorModel model) {
  std::vector<std::optional<double>> values(elements.size());
  if (oracle.problem().forward.is_coarse()) return values;
  if (oracle.problem().weighted_outputs == 0) {
    std::ranges::fill(values, 0.0);
    return values;
  }
  const Tensor no_hint(DType::F32, oracle.problem().inputs[input].shape);
  try {
    const auto estimates =
        with_subject(oracle, input, Candidate{no_hint}, model, [&](const Subject& subject) {
          Estimates measured = measure_carefully(subject, elements);
          for (std::size_t i = 0; i < measured.size(); ++i) {
            if (is_singular_at(subject, elements[i])) measured[i] = {};
          }
          return measured;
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
