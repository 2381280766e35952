#include <algorithm>
#include <cmath>
#include <map>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/suspects.hpp>

namespace gradcheck::detail {
namespace {

// 64 roundings of f32: the change that it makes is what an f32 kernel is excused.
constexpr double kSensitivityShift = 0x1p-18;

/// Single elements, packed into as few probes as possible.
class Packing {
 public:
  Packing(const Subject& subject, std::span<const Index> elements)
      : probes_(pack(subject, elements)),
        claims_(probes_.sum(pass::SumClaim{probes_.weights(), subject.model.rule()})) {}

  const Probes& probes() const { return probes_; }

  /// In the order of the elements.
  std::vector<Estimate> unpack(const Estimates& estimates) const {
    std::vector<Estimate> unpacked;
    unpacked.reserve(places_.size());
    for (const auto& [probe, rank] : places_) {
      const Index d = probes_.begin(probe) + rank;
      unpacked.push_back(estimates[d].scaled(claims_[d].weight));
    }
    return unpacked;
  }

 private:
  Probes pack(const Subject& subject, std::span<const Index> elements) {
    std::vector<std::vector<Direction>> probes;
    std::map<Index, Index> taken;
    for (const Index element : elements) {
      const Direction direction = subject.blocks.direction_of_element(element);
      const Index p = taken[direction.block]++;
      if (p == std::ssize(probes)) probes.emplace_back();
      places_.emplace_back(p, probes[p].size());
      probes[p].push_back(direction);
    }
    const DeviceArray<double> weights = subject.executor().make(subject.variable.size());
    subject.executor().for_each(
        weights.size(), pass::WeighAlike{subject.differentiator.orientation(), weights.data()});
    return {subject.blocks, {subject.blocks.offsets(), weights, subject.kernel}, probes};
  }

  std::vector<std::pair<Index, Index>> places_;
  Probes probes_;
  std::vector<pass::Claim> claims_;
};

Accuracy careful_accuracy(const Subject& subject) {
  Accuracy accuracy = subject.accuracy();
  accuracy.relative = std::clamp(accuracy.relative / 4, std::min(accuracy.relative, 0x1p-40),
                                 kSensitivityShift / 8);
  accuracy.careful = true;
  return accuracy;
}

class Examiner {
 public:
  explicit Examiner(const Subject& subject) : subject_(subject) {}

  Settlement settle(std::vector<Measured>& elements) {
    settlement_.had_suspect.resize(subject_.blocks.count());
    std::vector<std::pair<double, Measured*>> suspects;
    for (Measured& measured : elements) {
      if (const double used = budget_used(measured, subject_.budget(measured).conclusive);
          used > 1) {
        suspects.emplace_back(used, &measured);
        settlement_.had_suspect[subject_.blocks.block_of_element(measured.element)] = true;
      }
    }
    std::ranges::sort(suspects, {},
                      [](const auto& s) { return std::pair(-s.first, s.second->element); });
    settlement_.over_budget = std::ssize(suspects);

    // The worst few usually decide. If they are excused, so may many more be.
    std::size_t next = 0;
    for (std::size_t count = Fault::kListed; next < suspects.size(); count *= 64) {
      std::vector<Measured*> batch;
      for (; next < suspects.size() && batch.size() < count; ++next) {
        batch.push_back(suspects[next].second);
      }
      examine(std::move(batch));
      if (!settlement_.confirmed.empty()) break;
    }
    return settlement_;
  }

 private:
  static double budget_used(const Measured& measured, double budget) {
    const double error = std::abs(measured.kernel - measured.truth.value);
    if (!std::isfinite(error)) return HUGE_VAL;
    return error == 0 ? 0 : error / (budget + measured.truth.error);
  }

  static std::vector<Index> elements_of(const std::vector<Measured*>& batch) {
    std::vector<Index> elements;
    elements.reserve(batch.size());
    for (const Measured* measured : batch) elements.push_back(measured->element);
    return elements;
  }

  void examine(std::vector<Measured*> batch) {
    const bool alone = batch.size() == 1 || subject_.blocks.count() == 1;
    remeasure(batch);
    const auto is_cleared = [&](const Measured* measured) {
      return budget_used(*measured, subject_.budget(*measured).conclusive) <= 1;
    };
    settlement_.over_budget -= static_cast<Index>(std::erase_if(batch, is_cleared));
    if (batch.empty()) return;

    const std::vector<double> sensitivities = measure_sensitivities(batch);
    for (std::size_t i = 0; i < batch.size(); ++i) {
      if (std::ssize(settlement_.confirmed) == Fault::kListed) return;
      if (!is_wrong(*batch[i], sensitivities[i])) continue;
      if (!alone) remeasure({batch[i]});
      if (alone || is_wrong(*batch[i], sensitivities[i])) confirm(*batch[i], sensitivities[i]);
    }
  }

  void remeasure(const std::vector<Measured*>& batch) const {
    const std::vector<Estimate> estimates = measure_carefully(subject_, elements_of(batch));
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const Estimate before = std::exchange(batch[i]->truth, estimates[i]);
      Estimate& after = batch[i]->truth;
      const double distance = std::abs(after.value - before.value);
      if (distance <= 2 * (before.error + after.error) + subject_.budget(*batch[i]).conclusive / 2)
        continue;
      if (subject_.blocks.count() > 1) throw WrongBlocks{};
      if (!subject_.differentiator.careful_means_real()) after.error = distance;
    }
  }

  // Two shifts, since the effects of one can cancel by chance.
  std::vector<double> measure_sensitivities(const std::vector<Measured*>& batch) const {
    const Packing packing(subject_, elements_of(batch));
    const Accuracy accuracy{subject_.model.scale().typical, kSensitivityShift / 8};
    std::vector<double> sensitivities(batch.size());
    for (const Index draw : {1, 2}) {
      const auto evaluator = subject_.oracle.shifted(kSensitivityShift, draw);
      const std::vector<Estimate> shifted = packing.unpack(
          subject_.differentiator.measure_around(*evaluator, packing.probes(), accuracy));
      for (std::size_t i = 0; i < batch.size(); ++i) {
        const Estimate& truth = batch[i]->truth;
        const double drift =
            std::abs(shifted[i].value - truth.value) - shifted[i].error - truth.error;
        sensitivities[i] = std::max(sensitivities[i], drift / kSensitivityShift);
      }
    }
    return sensitivities;
  }

  // If not, the element is either cleared or recorded as a doubt.
  bool is_wrong(const Measured& measured, double sensitivity) {
    const Estimate& truth = measured.truth;
    const Budget allowed = subject_.budget(measured, sensitivity);
    if (budget_used(measured, allowed.conclusive) <= 1) {
      --settlement_.over_budget;
    } else if (truth.kink && (subject_.blocks.size() > 1 || truth.term_count > 1)) {
      doubt(measured,
            "lies on a tie or a shared kink, where many gradients are valid; use "
            "Domain::distinct() or other inputs");
    } else if (!truth.is_settled(subject_.model.scale().typical)) {
      doubt(measured, "has no derivative that differences could find; use other inputs");
    } else if (!std::isfinite(measured.kernel) &&
               std::abs(truth.value) + allowed.conclusive > subject_.model.format().largest) {
      doubt(measured, fmt::format("has the true gradient {:.6g}, which overflows the dtype; use "
                                  "smaller inputs or a smaller upstream gradient",
                                  truth.value));
    } else if (budget_used(measured, allowed.full) <= 1) {
      doubt(measured,
            "is off by more than its budget, but so ill-conditioned that rounding could explain "
            "it; use a wider dtype or other inputs");
    } else {
      return true;
    }
    return false;
  }

  void doubt(const Measured& measured, std::string_view reason) {
    if (!settlement_.doubt.empty()) return;
    settlement_.doubt =
        fmt::format("element [{}] {}",
                    join(subject_.variable.shape.coordinates(measured.element), ", "), reason);
  }

  void confirm(const Measured& measured, double sensitivity) {
    keep_if_among_worst(
        settlement_.confirmed,
        {subject_.variable.shape.coordinates(measured.element), measured.kernel,
         measured.truth.value, budget_used(measured, subject_.budget(measured, sensitivity).full)});
  }

  const Subject& subject_;
  Settlement settlement_;
};

}  // namespace

Settlement settle(const Subject& subject, std::vector<Measured>& elements) {
  return Examiner(subject).settle(elements);
}

std::vector<Estimate> measure_carefully(const Subject& subject, std::span<const Index> elements) {
  const Packing packing(subject, elements);
  return packing.unpack(
      subject.differentiator.measure(packing.probes(), careful_accuracy(subject)));
}

}  // namespace gradcheck::detail
