#include <algorithm>
#include <cmath>

#include <gradcheck/engine/judge/tally.hpp>
#include <gradcheck/engine/plan/long_steps.hpp>
#include <gradcheck/engine/plan/suspects.hpp>
#include <gradcheck/engine/truth/kinks.hpp>
#include <gradcheck/engine/truth/nearby.hpp>
#include <gradcheck/engine/truth/packing.hpp>

namespace gradcheck::detail {
namespace {

// A change of slope that only a kink makes: in budgets over kSensitivityShift, and over a longer
// move in what curvature would make of it.
constexpr double kLeastJump = 16;

// Real is for one element at a time, before it is blamed.
Accuracy careful_accuracy(const Subject& subject, bool is_alone) {
  Accuracy accuracy = subject.accuracy();
  if (subject.oracle.problem().forward.is_coarse()) return accuracy;
  accuracy.relative = std::clamp(accuracy.relative / 4, std::min(accuracy.relative, 0x1p-40),
                                 kSensitivityShift / 8);
  accuracy.careful = is_alone;
  return accuracy;
}

// An op that only selects among its inputs, as a pooling or a sort does, compares exact values.
bool rounds_outputs(Oracle& oracle) {
  const DeviceArray<double> outputs = oracle.outputs().on_host();
  const double* next = outputs.data();
  return std::ranges::any_of(oracle.problem().outputs, [&](const Slot& slot) {
    const double* const first = std::exchange(next, next + slot.shape.size());
    return is_float(slot.dtype) &&
           std::any_of(first, next, [&](double y) { return round_to(slot.dtype, y) != y; });
  });
}

class Examiner {
 public:
  explicit Examiner(const Subject& subject) : subject_(subject) {}

  Settlement settle(std::vector<Measured>& elements, const std::function<bool()>& fails_anyway) {
    settlement_.had_suspect.resize(subject_.blocks.count());
    std::vector<std::pair<double, Measured*>> suspects;
    for (Measured& measured : elements) {
      if (const Budget budget = subject_.budget(measured);
          measured.budget_used(budget.passing) > 1) {
        suspects.emplace_back(measured.budget_used(budget.failing), &measured);
        settlement_.had_suspect[subject_.blocks.block_of_element(measured.element)] = true;
      }
    }
    settlement_.over_budget = std::ssize(suspects);

    const EvaluationBudget& budget = subject_.oracle.budget();
    const Index used_before = budget.used;
    // The worst few usually decide. If they are excused, so may many more be.
    std::size_t next = 0;
    for (std::size_t count = Fault::kListed; next < suspects.size(); count *= 64) {
      // Once one is in doubt, only a failure can change the verdict.
      if (settlement_.doubt) {
        const auto cannot_fail = [&](const auto& suspect) {
          return suspect.second->budget_used(subject_.budget(*suspect.second).failing) <= 1;
        };
        suspects.erase(std::remove_if(suspects.begin() + static_cast<Index>(next), suspects.end(),
                                      cannot_fail),
                       suspects.end());
      }
      const auto rest = std::span(suspects).subspan(next);
      const auto worst = rest.first(std::min(count, rest.size()));
      // Suspects of different blocks share their evaluations.
      const Index likely_cost = (budget.used - used_before) * std::ssize(worst) /
                                std::max(static_cast<Index>(next), subject_.blocks.count());
      if (2 * likely_cost > budget.remaining() && fails_anyway && fails_anyway()) break;
      std::ranges::partial_sort(rest, rest.begin() + std::ssize(worst), {}, [](const auto& s) {
        return std::pair(-s.first, s.second->element);
      });
      std::vector<Measured*> batch;
      for (const auto& suspect : worst) batch.push_back(suspect.second);
      next += worst.size();
      examine(std::move(batch));
      if (!settlement_.confirmed.empty()) break;
    }
    return settlement_;
  }

 private:
  void examine(std::vector<Measured*> batch) {
    if (!is_coarse() && !batch.empty()) settle_kinks(batch);
    if (batch.empty()) return;
    const bool alone = batch.size() == 1;
    remeasure(batch);
    const auto is_cleared = [&](const Measured* measured) {
      return measured->budget_used(subject_.budget(*measured).passing) <= 1;
    };
    settlement_.over_budget -= static_cast<Index>(std::erase_if(batch, is_cleared));
    if (batch.empty()) return;

    const std::vector<Nearby> nearby = measure_nearby(subject_, batch);
    settle_close_kinks(batch, nearby);
    for (std::size_t i = 0; i < batch.size(); ++i) {
      if (std::ssize(settlement_.confirmed) == Fault::kListed) return;
      if (batch[i] == nullptr) continue;
      const double sensitivity = nearby[i].sensitivity;
      if (!is_wrong(*batch[i], sensitivity)) continue;
      if (!alone) remeasure({batch[i]});
      if (alone || is_wrong(*batch[i], sensitivity)) confirm(*batch[i], sensitivity);
    }
  }

  bool is_coarse() const { return subject_.oracle.problem().forward.is_coarse(); }

  static bool is_still(const Measured& measured) {
    return measured.truth.term_count == 0 && std::isfinite(measured.kernel);
  }

  TiedClaim claim_of(const Measured& measured) const {
    return {{measured.element},
            measured.kernel,
            subject_.budget(measured).failing,
            is_still(measured) && subject_.has_peers()};
  }

  // Takes the elements that lie on kinks out of the batch.
  void settle_kinks(std::vector<Measured*>& batch) {
    // The middle one of three ties moves no output by itself.
    const auto may_be_tied = [&](const Measured* measured) {
      return is_still(*measured) && (subject_.blocks.size() > 1 || subject_.has_peers() ||
                                     subject_.oracle.problem().has_unweighted_output());
    };
    if (std::ranges::none_of(batch, may_be_tied) &&
        !may_lie_on_kinks(subject_, positions_of(batch)))
      return;
    std::vector<TiedClaim> claims;
    claims.reserve(batch.size());
    for (const Measured* measured : batch) claims.push_back(claim_of(*measured));
    const std::vector<SlopeRange> ranges = valid_ranges(subject_, claims);
    for (std::size_t i = 0; i < batch.size(); ++i) {
      // No choice at a kink is infinite, and whether a slope overflows is a matter for the point.
      if (!std::isfinite(claims[i].kernel)) {
        if (ranges[i].is_singular) doubt(*std::exchange(batch[i], nullptr), Reason::NoDerivative);
      } else if (ranges[i].is_kink(claims[i].budget) && settle_kink(*batch[i], ranges[i])) {
        batch[i] = nullptr;
      }
    }
    std::erase(batch, nullptr);
  }

  // False if the kink was that of another element, which moved with it.
  bool settle_kink(Measured& measured, SlopeRange range) {
    const TiedClaim claim = claim_of(measured);
    const auto decision = [&] {
      return decide(claim.kernel, range, claim.budget, subject_.model.format());
    };
    const auto is_valid = [&] { return decision().verdict == Verdict::Pass; };
    if (!is_valid() && std::ssize(settlement_.confirmed) == Fault::kListed) return true;
    if (!is_valid() && subject_.blocks.count() > 1) {
      range = valid_ranges(subject_, {&claim, 1}).front();
      if (!range.is_kink(claim.budget)) return false;
    }
    measured.truth.kink = true;
    measured.truth.value = (range.lowest + range.highest) / 2;
    measured.truth.error = (range.highest - range.lowest) / 2;
    if (is_valid()) {
      --settlement_.over_budget;
    } else if (const std::optional<Reason> reason = decision().reason) {
      doubt(measured, *reason);
    } else {
      keep_if_among_worst(
          settlement_.confirmed,
          {subject_.variable.shape.coordinates(measured.element), claim.kernel,
           range.nearest_to(claim.kernel), range.distance_to(claim.kernel) / claim.budget});
    }
    return true;
  }

  void remeasure(const std::vector<Measured*>& batch) {
    const std::vector<Estimate> estimates = measure_carefully(subject_, positions_of(batch));
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const Estimate before = std::exchange(batch[i]->truth, estimates[i]);
      Estimate& after = batch[i]->truth;
      const double distance = std::abs(after.value - before.value);
      if (distance <= 2 * (before.error + after.error) + subject_.budget(*batch[i]).passing / 2)
        continue;
      if (subject_.blocks.count() > 1 && !is_coarse()) throw WrongBlocks{};
      settlement_.truth_was_mistaken = !is_coarse();
      if (batch.size() > 1 || !subject_.differentiator.careful_means_real()) after.error = distance;
    }
  }

  /// Those of the slopes that are well measured, and lie over `least_jump` from the truth.
  Estimates past_kinks(const Measured& measured, Estimates slopes, double least_jump) const {
    std::erase_if(slopes, [&](const Estimate& slope) {
      return !(std::abs(slope.value - measured.truth.value) > least_jump &&
               slope.error <= subject_.budget(measured).passing);
    });
    return slopes;
  }

  /// Per element: the slopes past the kinks that lie within some roundings of the narrow dtype.
  std::vector<Estimates> pieces_within(double roundings, double least_size,
                                       const std::vector<Measured*>& batch,
                                       const std::vector<Nearby>& nearby) const {
    const double distance = roundings * subject_.model.rule().unit;
    std::vector<Estimates> pieces = slopes_along_errors(subject_, batch, distance, least_size);
    for (std::size_t i = 0; i < batch.size(); ++i) {
      pieces[i] = past_kinks(
          *batch[i], std::move(pieces[i]),
          subject_.budget(*batch[i]).passing + kLeastJump * distance * nearby[i].sensitivity);
    }
    return pieces;
  }

  /// The first of the estimates that the kernel's value fits, if any.
  std::optional<Estimate> claimed(const Measured& measured, const Estimates& estimates) const {
    const auto found = std::ranges::find_if(estimates, [&](const Estimate& estimate) {
      return estimate.budget_used(measured.kernel, subject_.budget(measured).passing) <= 1;
    });
    return found == estimates.end() ? std::nullopt : std::optional(*found);
  }

  /// Puts null in the place of an element that it clears, as the next two do when they settle one.
  void accept_any(Measured*& measured, const Estimates& estimates) {
    const std::optional<Estimate> truth = claimed(*measured, estimates);
    if (!truth) return;
    measured->truth = *truth;
    std::exchange(measured, nullptr)->truth.kink = true;
    --settlement_.over_budget;
  }

  // An element that is the rounding of a threshold lies on that kink, for all that a kernel knows.
  void settle_rounded_thresholds(std::vector<Measured*>& batch, const std::vector<Nearby>& nearby) {
    std::vector<Estimates> pieces = pieces_within(1, 0, batch, nearby);
    for (std::size_t i = 0; i < batch.size(); ++i) {
      for (Estimate& piece : pieces[i]) {
        const double half_jump = (batch[i]->truth.value - piece.value) / 2;
        piece.value += half_jump;
        piece.error += std::abs(half_jump);
      }
      accept_any(batch[i], pieces[i]);
    }
  }

  // A kernel that rounds the values which it compares takes a piece close by. Whether its choices
  // fit together, one element at a time cannot tell.
  void doubt_rounded_choices(std::vector<Measured*>& batch, const std::vector<Nearby>& nearby) {
    double term_size = 0;
    for (const Variable& input : subject_.oracle.problem().inputs) {
      if (input.differentiable) term_size = std::max(term_size, input.coordinates.typical);
    }
    // One element may have to move for both of the values that were compared.
    std::vector<Estimates> pieces =
        pieces_within(2 * kPolicy.choice_distance, term_size, batch, nearby);
    if (std::ranges::all_of(pieces, &Estimates::empty)) return;
    // That move may pass over the piece.
    const std::vector<Estimates> nearer =
        pieces_within(kPolicy.choice_distance / 2, term_size, batch, nearby);
    std::size_t claims = 0;
    for (std::size_t i = 0; i < batch.size(); ++i) {
      pieces[i].insert(pieces[i].end(), nearer[i].begin(), nearer[i].end());
      claims += claimed(*batch[i], pieces[i]) ? 1 : 0;
    }
    // Where kinks lie close together, a few wrong values fit a piece by chance.
    if (2 * claims < batch.size()) return;
    for (std::size_t i = 0; i < batch.size(); ++i) {
      if (!pieces[i].empty() && std::isfinite(batch[i]->kernel))
        doubt(*std::exchange(batch[i], nullptr), Reason::RoundedChoices);
    }
  }

  void settle_close_kinks(std::vector<Measured*>& batch, const std::vector<Nearby>& nearby) {
    const BudgetRule& rule = subject_.model.rule();
    if (is_coarse() || !rule.computes_in_f32()) return;
    if (rule.is_narrow() && subject_.blocks.size() == 1) {
      settle_rounded_thresholds(batch, nearby);
    } else if (rule.is_narrow() && !subject_.candidate.is_composite &&
               rounds_outputs(subject_.oracle)) {
      doubt_rounded_choices(batch, nearby);
    }
    // A kernel that works out where a kink lies, as a resampler does, may round an input across it.
    for (std::size_t i = 0; i < batch.size(); ++i) {
      if (batch[i] == nullptr) continue;
      const double least_jump = kLeastJump * subject_.budget(*batch[i]).passing;
      accept_any(batch[i], past_kinks(*batch[i], nearby[i].slopes, least_jump));
    }
  }

  // If not, the element is either cleared or recorded as a doubt.
  bool is_wrong(Measured& measured, double sensitivity) {
    const Budget allowed = subject_.budget(measured, sensitivity);
    const Decision decision =
        decide(measured.kernel, measured.truth, allowed, subject_.model.format());
    if (decision.verdict == Verdict::Pass) {
      --settlement_.over_budget;
      subject_.allow(measured, allowed);
    } else if (measured.truth.kink && is_coarse()) {
      doubt(measured, Reason::KinkUnderLongSteps);
    } else if (decision.reason) {
      doubt(measured, *decision.reason);
    } else if (!is_coarse() && std::isfinite(measured.kernel) &&
               may_hide_tie(subject_, measured.element,
                            std::max(measured.truth.terms, std::abs(measured.kernel)))) {
      doubt(measured, Reason::ExtremeInputs);
    } else {
      return true;
    }
    return false;
  }

  // The first one stands, unless a later one bears on the other inputs too.
  void doubt(const Measured& measured, Reason reason) {
    if (settlement_.doubt && reason != Reason::RoundedChoices) return;
    settlement_.doubt = undecided_element(
        reason, subject_.variable.shape.coordinates(measured.element), measured.truth.value);
  }

  void confirm(const Measured& measured, double sensitivity) {
    keep_if_among_worst(settlement_.confirmed,
                        {subject_.variable.shape.coordinates(measured.element), measured.kernel,
                         measured.truth.value,
                         measured.budget_used(subject_.budget(measured, sensitivity).failing)});
  }

  const Subject& subject_;
  Settlement settlement_;
};

}  // namespace

Settlement settle(const Subject& subject, std::vector<Measured>& elements,
                  const std::function<bool()>& fails_anyway) {
  return Examiner(subject).settle(elements, fails_anyway);
}

bool is_singular_at(const Subject& subject, Index element) {
  const TiedClaim claim{{element}, 0, HUGE_VAL};
  return valid_ranges(subject, {&claim, 1}).front().is_singular;
}

std::vector<Estimate> measure_carefully(const Subject& subject, std::span<const Index> elements) {
  const Packing packing = Packing::of_elements(subject, elements);
  Estimates estimates = subject.differentiator.measure(
      packing.probes(), careful_accuracy(subject, elements.size() == 1));
  if (subject.oracle.problem().forward.is_coarse())
    allow_for_bends(subject, packing.probes(), estimates);
  return packing.per_element(subject, estimates);
}

}  // namespace gradcheck::detail
