#include <algorithm>
#include <cmath>
#include <iterator>
#include <unordered_set>
#include <utility>

#include <gradcheck/engine/judge/resolution.hpp>
#include <gradcheck/engine/noise/scale.hpp>
#include <gradcheck/engine/plan/input_check.hpp>
#include <gradcheck/engine/plan/scaled_lanes.hpp>
#include <gradcheck/engine/plan/single_group.hpp>
#include <gradcheck/engine/plan/tie_screening.hpp>
#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/engine/truth/certified.hpp>
#include <gradcheck/engine/truth/descent.hpp>
#include <gradcheck/engine/truth/jumps.hpp>
#include <gradcheck/engine/truth/structure.hpp>
#include <gradcheck/engine/truth/sweep.hpp>

namespace gradcheck::detail {
namespace {

// Blocks whose groups would be larger are cut into tiles of about the second size, if they can be.
constexpr Index kLargestUntiledGroup = 128;
constexpr Index kTileSize = 64;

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
    if (candidate.structure) return attempt(Blocks(problem, input, {candidate.structure->splits}));
    return attempt(find_blocks(oracle, input, trial_spacing(problem, survey)));
  } catch (const WrongBlocks&) {
    return attempt(Blocks(problem, input));
  }
}

class InputCheck {
 public:
  explicit InputCheck(const Subject& subject) : subject_(subject) {}

  /// Takes the cheapest way that can decide.
  InputFindings run() const {
    if (std::optional<Judgement> judgement = judge_non_finite(subject_)) return {*judgement};
    EvaluationBudget& budget = subject_.oracle.budget();
    const Index groups = first_group_count();
    if (!subject_.oracle.config().max_evaluations) budget.limit += kEvaluationsPerGroup * groups;
    if (std::optional<Judgement> judgement = judge_as_single_groups(groups)) return {*judgement};
    if (std::optional<InputFindings> findings = judge_by_f64_backward(groups)) return *findings;
    if (std::optional<InputFindings> findings = judge_by_tiles(groups)) return *findings;
    // Smaller groups have as much of the forward kernel's noise, so they wait until they can help.
    if (subject_.has_noisy_kernel() && !subject_.oracle.config().groups && groups > kManyGroups)
      return judge_by_ever_more_groups(kPolicy.least_groups);
    return judge_by_ever_more_groups(groups);
  }

 private:
  // Enough for an extrapolation to try several runs.
  static constexpr Index kEvaluationsPerGroup = 48;

  static constexpr Index kManyGroups = 256;

  // A config with few groups wants speed, which single groups and tiles give.
  bool must_use_groups() const { return subject_.oracle.config().groups >= kPolicy.least_groups; }

  // Nothing if probes must decide. Short blocks cost less to probe than to certify.
  std::optional<InputFindings> judge_by_f64_backward(Index groups) const {
    const bool probes_each_element = groups == subject_.blocks.size();
    if (!subject_.candidate.in_f64 || !subject_.oracle.chooses_steps() ||
        (probes_each_element && groups <= kPolicy.least_groups))
      return std::nullopt;
    const double guess = subject_.model.scale().typical;
    std::optional<Screening> screening = screen_by_f64_backward(subject_);
    if (!screening) return std::nullopt;
    InputFindings findings = conclude(subject_, *screening);
    // Groups would find the same errors, and know less of each element's terms.
    const std::optional<Reason> reason = findings.judgement.reason;
    if (!reason || (reason == Reason::IllConditioned && !probes_each_element)) return findings;
    subject_.model.set_typical(guess);
    return std::nullopt;
  }

  Index first_group_count() const {
    const Oracle& oracle = subject_.oracle;
    Index groups = oracle.config().groups.value_or(
        std::max(kPolicy.least_groups,
                 affordable_probes(oracle.problem(), subject_.differentiator.is_always_real())));
    if (oracle.config().max_evaluations) groups = std::min(groups, oracle.budget().remaining() / 8);
    return std::clamp<Index>(groups, 1, subject_.blocks.size());
  }

  // Nothing if more groups must decide. They also give a small case its exact count of faults.
  std::optional<Judgement> judge_as_single_groups(Index groups) const {
    if (subject_.blocks.size() <= kPolicy.least_groups || must_use_groups() ||
        !SingleGroups::suit(subject_))
      return std::nullopt;
    const bool is_small = groups == subject_.blocks.size();
    // An element with no gradient may be tied with others in a way that no group shows.
    if (is_small && count_nonzero_claims() < subject_.variable.size()) return std::nullopt;
    const double guess = subject_.model.scale().typical;
    const SingleGroups single_groups(subject_);
    if (const std::optional<double> resolution = single_groups.resolution();
        resolution && *resolution <= subject_.model.coarsest_resolution())
      return Judgement{.verdict = Verdict::Pass,
                       .resolution = resolution,
                       .budget_used = single_groups.budget_used()};
    if (std::optional<Screening> screening =
            is_small ? std::nullopt : single_groups.with_suspects()) {
      const Settlement settlement = settle(subject_, screening->elements);
      if (!settlement.confirmed.empty()) return blame_elements(subject_, *screening, settlement);
    }
    subject_.model.set_typical(guess);
    return std::nullopt;
  }

  Index count_nonzero_claims() const {
    const DeviceArray<double>& kernel = subject_.kernel;
    return subject_.executor().reduce(kernel.size(), pass::FindNonzero{kernel.data()}).count;
  }

  std::optional<Blocks> tiles() const {
    Oracle& oracle = subject_.oracle;
    const std::optional<Structure>& known = subject_.candidate.structure;
    if (!known) {
      return find_tiles(oracle, subject_.input, trial_spacing(oracle.problem(), subject_.survey),
                        subject_.blocks, kTileSize);
    }
    if (known->windows.empty()) return std::nullopt;
    return Blocks(oracle.problem(), subject_.input, *known);
  }

  // Nothing if the op has no windows, or the whole blocks must decide.
  std::optional<InputFindings> judge_by_tiles(Index groups) const {
    Oracle& oracle = subject_.oracle;
    if (subject_.blocks.size() <= kLargestUntiledGroup * groups || subject_.is_coarse() ||
        must_use_groups() || subject_.differentiator.is_always_real())
      return std::nullopt;
    const std::optional<Blocks> tiles = this->tiles();
    if (!tiles || 8 * tiles->colour_count() > oracle.budget().remaining()) return std::nullopt;
    const double guess = subject_.model.scale().typical;
    try {
      Differentiator differentiator(oracle, subject_.input, subject_.survey, *tiles, false);
      const Index per_tile = std::clamp<Index>(groups / 2 / tiles->colour_count(), 1,
                                               std::max<Index>(1, tiles->size() / 16));
      InputFindings findings = InputCheck(subject_.with_blocks(*tiles, differentiator))
                                   .judge_by_ever_more_groups(per_tile);
      if (findings.judgement.verdict != Verdict::Inconclusive) return findings;
    } catch (const WrongBlocks&) {
      subject_.model.set_typical(guess);
    }
    return std::nullopt;
  }

  InputFindings judge_by_ever_more_groups(Index groups) const {
    const EvaluationBudget& budget = subject_.oracle.budget();
    for (; groups < subject_.blocks.size(); groups *= 4) {
      const Index used = budget.used;
      InputFindings findings = judge_by_groups(groups);
      if (findings.judgement.reason != Reason::CoarseGroups ||
          4 * (budget.used - used) > budget.remaining())
        return findings;
    }
    return judge_by_elements();
  }

  // `typical` is 0 if no slope showed.
  void take_typical(double typical) const {
    // A narrow kernel's rounding can swallow every slope, which does not make them zero.
    if (subject_.is_coarse() && typical == 0) typical = typical_magnitude(subject_.kernel);
    if (subject_.is_coarse() && typical == 0 && subject_.survey.responds)
      typical = subject_.model.scale().typical;
    subject_.model.set_typical(
        typical > 0 ? typical : scale_of_zero_gradient(subject_.oracle, subject_.input),
        typical == 0);
  }

  InputFindings judge_by_elements() const {
    Screening screening = [&] {
      ElementTruths truths = measure_every_element(subject_);
      if (!subject_.is_coarse() && subject_.oracle.chooses_steps()) accept_jumps(subject_, truths);
      take_typical(typical_terms(subject_, truths));
      return screen_elements(subject_, truths);
    }();
    return conclude(subject_, screening);
  }

  InputFindings judge_by_groups(Index groups) const {
    Screening screening = subject_.is_coarse() ? screen_groups(subject_, groups)
                                               : screen_groups_up_to_kinks(subject_, groups);
    take_typical(screening.typical_terms(subject_));
    if (screening.kink_count() == 0 || subject_.is_coarse()) {
      descend(subject_, screening);
      if (Resolution(subject_, screening).groups > subject_.model.coarsest_resolution())
        add_leads(screening.elements);
      InputFindings findings = conclude(subject_, screening);
      // Ties whose one-sided slopes happen to agree show only once a suspect is examined.
      // The bias test has then parted them.
      if (blames_elements(findings) || !findings.kinks.any() || subject_.is_coarse())
        return findings;
    }
    // Tiles that share outputs would part the ties.
    if (subject_.blocks.colour_count() > 1) throw WrongBlocks{};
    TieScreening tied = screen_with_ties(subject_, groups);
    InputFindings findings = conclude(subject_, tied.screening);
    if (tied.fault && !blames_elements(findings)) return {Judgement::fail(*tied.fault)};
    return findings;
  }

  // Groups that are too coarse hold much rounding, or a fault. These elements tell which.
  void add_leads(std::vector<Measured>& elements) const {
    if (std::exchange(has_tried_leads_, true) || subject_.is_sparse()) return;
    std::vector<Measured> leads = sample_rows(subject_);
    if (subject_.candidate.in_f64)
      std::ranges::copy(where_f64_backward_errs(subject_), std::back_inserter(leads));
    std::unordered_set<Index> known;
    for (const Measured& measured : elements) known.insert(measured.element);
    for (const Measured& lead : leads) {
      if (known.insert(lead.element).second) elements.push_back(lead);
    }
  }

  static bool blames_elements(const InputFindings& findings) {
    return findings.judgement.fault && findings.judgement.fault->count > 0;
  }

  const Subject& subject_;
  mutable bool has_tried_leads_ = false;
};

// With no output to weigh, the truth is zero without a look.
Judgement judge_without_upstream(const Problem& problem, int input, const Tensor& gradient) {
  if (auto fault = judge_nonzero(problem.inputs[input], gradient, "with nothing upstream"))
    return *fault;
  if (problem.output_count() == 0) return {Verdict::Pass, "the outputs are empty", 0};
  return Judgement::inconclusive(Reason::ZeroUpstream);
}

}  // namespace

InputFindings check_gradient(Oracle& oracle, int input, const Candidate& candidate,
                             ErrorModel& model) {
  if (oracle.problem().weighted_outputs == 0)
    return {judge_without_upstream(oracle.problem(), input, candidate.gradient)};
  try {
    oracle.compare_with_real_if_small();
    return with_subject(oracle, input, candidate, model, [](const Subject& subject) {
      try {
        return InputCheck(subject).run();
      } catch (const Undecidable& reason) {
        const Blocks& blocks = subject.blocks;
        return InputFindings{
            .judgement = Judgement::of(reason),
            .reach = {blocks.structure()},
            .term_count = subject.oracle.problem().output_count() / blocks.count()};
      }
    });
  } catch (const Undecidable& reason) {
    return {Judgement::of(reason)};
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
