#include <algorithm>
#include <cmath>

#include <gradcheck/engine/judge/tally.hpp>
#include <gradcheck/engine/plan/long_steps.hpp>
#include <gradcheck/engine/plan/suspects.hpp>
#include <gradcheck/engine/truth/kinks.hpp>
#include <gradcheck/engine/truth/packing.hpp>

namespace gradcheck::detail {
namespace {

// In budgets: a change over kSensitivityShift which only a kink makes.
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

class Examiner {
 public:
  explicit Examiner(const Subject& subject) : subject_(subject) {}

  Settlement settle(std::vector<Measured>& elements) {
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
  /// An element's truth at inputs that are a few roundings away.
  struct Nearby {
    Estimates slopes;
    double sensitivity = 0;
  };

  static std::vector<Index> elements_of(const std::vector<Measured*>& batch) {
    std::vector<Index> elements;
    elements.reserve(batch.size());
    for (const Measured* measured : batch) elements.push_back(measured->element);
    return elements;
  }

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

    const std::vector<Nearby> nearby = measure_nearby(batch);
    for (std::size_t i = 0; i < batch.size(); ++i) {
      if (std::ssize(settlement_.confirmed) == Fault::kListed) return;
      if (accept_piece(*batch[i], nearby[i].slopes)) continue;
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
    if (std::ranges::none_of(batch, may_be_tied) && !may_lie_on_kinks(subject_, elements_of(batch)))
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
    const std::vector<Estimate> estimates = measure_carefully(subject_, elements_of(batch));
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

  std::vector<Nearby> measure_nearby(const std::vector<Measured*>& batch) const {
    std::vector<Nearby> nearby(batch.size());
    if (is_coarse()) return nearby;
    const Packing packing = Packing::of_elements(subject_, elements_of(batch));
    const auto measure = [&](double shift, Index draw) {
      const auto evaluator = subject_.oracle.shifted(shift, draw);
      const Accuracy accuracy{subject_.model.scale().typical, kSensitivityShift / 8};
      const Estimates slopes = packing.per_element(
          subject_, subject_.differentiator.measure_around(*evaluator, packing.probes(), accuracy));
      for (std::size_t i = 0; i < batch.size(); ++i) nearby[i].slopes.push_back(slopes[i]);
    };
    // Two shifts, since the effects of one can cancel by chance.
    const auto add_drifts = [&](double shift) {
      for (const Index draw : {1, 2}) {
        measure(shift, draw);
        for (std::size_t i = 0; i < batch.size(); ++i) {
          const Estimate& truth = batch[i]->truth;
          const Estimate& slope = nearby[i].slopes.back();
          const double drift = std::abs(slope.value - truth.value) - slope.error - truth.error;
          nearby[i].sensitivity = std::max(nearby[i].sensitivity, drift / shift);
        }
      }
    };
    add_drifts(kSensitivityShift);
    // A shift that changes all of an element shows only a bound, which is too low for f64.
    const auto is_lost = [&](const Nearby& each, const Measured* measured) {
      return 4 * kSensitivityShift * each.sensitivity > std::abs(measured->truth.value);
    };
    if (!computes_in_f32() && std::ranges::equal(nearby, batch, is_lost))
      add_drifts(kSensitivityShift * kSensitivityShift);
    // One of two opposite shifts crosses a kink that is close.
    if (computes_in_f32()) measure(-kSensitivityShift, 1);
    return nearby;
  }

  bool computes_in_f32() const { return subject_.model.rule().accumulator_unit() == kF32Unit; }

  // A kernel that works out where a kink lies, as a resampler does, may round an input across it.
  bool accept_piece(Measured& measured, const Estimates& slopes) {
    if (!computes_in_f32()) return false;
    const double budget = subject_.budget(measured).passing;
    const auto piece = std::ranges::find_if(slopes, [&](const Estimate& slope) {
      return std::abs(slope.value - measured.truth.value) > kLeastJump * budget &&
             std::abs(slope.value - measured.kernel) <= budget && slope.error <= budget;
    });
    if (piece == slopes.end()) return false;
    measured.truth = *piece;
    measured.truth.kink = true;
    --settlement_.over_budget;
    return true;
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

  void doubt(const Measured& measured, Reason reason) {
    if (settlement_.doubt) return;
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

Settlement settle(const Subject& subject, std::vector<Measured>& elements) {
  return Examiner(subject).settle(elements);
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
