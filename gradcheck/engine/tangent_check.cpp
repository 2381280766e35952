#include <algorithm>
#include <bit>
#include <cmath>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/error_model.hpp>
#include <gradcheck/engine/scale.hpp>
#include <gradcheck/engine/slope_fit.hpp>
#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/engine/tangent_check.hpp>

namespace gradcheck::detail {
namespace {

class TangentCheck {
 public:
  TangentCheck(Oracle& oracle, const std::vector<Tensor>& tangents)
      : oracle_(oracle),
        problem_(oracle.problem()),
        inputs_(oracle.host_point()),
        outputs_(oracle.outputs().download()),
        noise_(outputs_.size()),
        truths_(outputs_.size()) {
    for (int input = 0; input < std::ssize(tangents); ++input) {
      const std::vector<double>& tangent = tangents_.emplace_back(tangents[input].values());
      if (tangent.empty()) continue;
      const Coordinates& x = problem_.inputs[input].coordinates;
      for (Index i = 0; i < std::ssize(tangent); ++i) {
        room_ = std::min(room_, x.room_both_ways(i) / std::abs(tangent[i]));
        if (tangent[i] != 0 && std::isfinite(inputs_[input][i]))
          step_rounding_ =
              std::max(step_rounding_, kF64Unit * std::abs(inputs_[input][i] / tangent[i]));
      }
      const Survey survey(oracle, input);
      for (std::size_t j = 0; j < noise_.size(); ++j)
        noise_[j] = std::max(noise_[j], survey.noise.per_output.data()[j]);
      condition_ = std::max(condition_, survey.condition);
      if (!survey.is_linear() && !survey.is_straight)
        sharpness_ =
            std::max(sharpness_, std::min(1.0, survey.condition_bound) * std::min(1.0, x.typical));
    }
    measure_terms();
    for (const double step : {0x1p-30, 0x1p-24, 0x1p-18, 0x1p-12, 0x1p-6}) {
      if (4 * step < room_) difference(step);
    }
    measure_sensitivities();
  }

  Judgement judge(const Slot& slot, Index first, const Tensor& tangent, const Allowance& allowance,
                  double coarsest_unit) const {
    ErrorModel model(slot.dtype, coarsest_unit, oracle_.config());
    // A kernel may compute from its rounded output.
    const auto output_rounding = [&](Index j) {
      return std::max(
          2 * sharpness_ * std::abs(outputs_[j]),
          allowance.errors.empty() ? 0 : allowance.errors[j - first] / model.rule().element_unit);
    };
    std::vector<Index> judged;
    std::vector<double> terms;
    std::vector<double> roundings;
    for (Index j = first; j < first + tangent.size(); ++j) {
      if (problem_.upstream.data()[j] == 0) continue;
      judged.push_back(j);
      terms.push_back(truths_[j].terms);
      roundings.push_back(output_rounding(j));
    }
    if (judged.empty()) return {Verdict::Skipped};
    const double typical = typical_magnitude(terms);
    model.set_scale({.typical = typical > 0 ? typical : 1,
                     .condition = condition_,
                     .term_count = terms_per_output(problem_, slot),
                     .output_rounding = problem_.executor.upload(std::move(roundings))});

    model.allow(problem_.executor, {.slope = allowance.slope});

    FaultCollector collector(slot.name, slot.shape, "tangent");
    FaultCollector doubtful = collector;
    std::vector<Sample> samples;
    std::vector<double> resolutions;
    Index unresolved = 0;
    for (const Index j : judged) {
      const Estimate& truth = truths_[j];
      if (!(std::abs(truth.value) < model.format().safely_below_largest())) continue;
      const double rounding = output_rounding(j);
      const auto [budget, full] = model.rule().budget(truth, rounding, sensitivities_[j]);
      const double actual = tangent.at(j - first);
      collector.compare(j - first, actual, truth.value, full + truth.error);
      doubtful.compare(j - first, actual, truth.value, budget + truth.error);
      const double length =
          pass::yardstick(model.scale().typical, std::max(std::abs(truth.value), truth.terms));
      resolutions.push_back(std::min((budget + 2 * truth.error) / length, 0x1p100));
      if (2 * truth.error > length) ++unresolved;
      if (truth.error > budget) continue;
      samples.push_back(
          {0, truth.value, actual - truth.value,
           truth.error + model.format().unit_roundoff * model.format().smallest_normal,
           kDeviationPerBudget * budget, std::max(std::abs(truth.value), rounding / 4),
           truth.value / length / length * model.scale().typical});
    }
    if (collector.found_any()) return Judgement::fail(collector.fault("over budget"));
    if (const auto allowed = model.bias_budget(1)) {
      if (const auto slope = significant_slope(samples, 1, *allowed, 4))
        return Judgement::fail({.tensor = slot.name,
                                .description = "it is " + describe_slope(*slope, *allowed),
                                .quantity = "tangent"});
    }
    const double resolution = largest_ordinary(resolutions);
    if (resolutions.empty() || doubtful.found_any() || resolution > 1) {
      return Judgement::inconclusive(
          "an error as large as a typical element could hide in rounding, or it overflows; use a "
          "wider dtype or other inputs");
    }
    if (unresolved == 0) return {Verdict::Pass, "", resolution};
    return {Verdict::Pass,
            fmt::format("on kinks or in noise, {} of {} could not be judged",
                        count_of(unresolved, "tangent"), slot.name),
            resolution};
  }

 private:
  std::vector<double> change(const HostPoint& direction, double step) const {
    HostPoint point = inputs_;
    for (std::size_t input = 0; input < direction.size(); ++input) {
      for (std::size_t i = 0; i < direction[input].size(); ++i)
        point[input][i] += step * direction[input][i];
    }
    std::vector<double> change = oracle_.outputs_at(point);
    for (std::size_t j = 0; j < change.size(); ++j) change[j] -= outputs_[j];
    return change;
  }

  // Steps come shortest first. A longer one is believed where it agrees, and is more accurate.
  void difference(double step) {
    const std::array changes{change(tangents_, step), change(tangents_, -step),
                             change(tangents_, 2 * step), change(tangents_, -2 * step)};
    for (std::size_t j = 0; j < truths_.size(); ++j) {
      Ladder ladder({.first_step = step,
                     .longest_step = 2 * step,
                     .least_noise = 2 * noise_[j] +
                                    std::max(std::abs(changes[0][j]) / step, truths_[j].terms) *
                                        step_rounding_,
                     .fixed_rungs = 2,
                     .most_runs = 1});
      for (const int rung : {0, 2}) {
        if (!ladder.done())
          ladder.add_rung({.sum = changes[rung][j]}, {.sum = changes[rung + 1][j]});
      }
      Estimate estimate = ladder.estimate();
      Estimate& best = truths_[j];
      estimate.terms = std::max(estimate.terms, best.terms);
      if (estimate.error < best.error &&
          !(std::abs(estimate.value - best.value) > estimate.error + best.error))
        best = estimate;
    }
  }

  // With random signs, an output's slope is about as large as the terms that it sums. Two
  // terms that cancel do so in half of the draws.
  void measure_terms() {
    const double step = std::min(0x1p-18, room_ / 2);
    for (Index draw = 0; draw < 16; ++draw) {
      HostPoint direction = tangents_;
      for (Index input = 0; input < std::ssize(direction); ++input) {
        const Random random = problem_.random.stream("terms").stream(draw).stream(input);
        for (Index i = 0; i < std::ssize(direction[input]); ++i)
          direction[input][i] *= random.sign(i);
      }
      const std::vector<double> ahead = change(direction, step);
      const std::vector<double> behind = change(direction, -step);
      for (std::size_t j = 0; j < truths_.size(); ++j)
        truths_[j].terms =
            std::max(truths_[j].terms, (std::abs(ahead[j] - behind[j]) / 2 - noise_[j]) / step);
    }
  }

  // How far each slope moves when the inputs move by a small part of themselves, divided by that.
  void measure_sensitivities() {
    constexpr double kShift = 0x1p-14;
    const double step = std::min(0x1p-22, room_ / 4);
    sensitivities_.resize(truths_.size());
    for (Index draw = 0; draw < 3; ++draw) {
      std::array<HostPoint, 2> ends{inputs_, inputs_};
      for (Index input = 0; input < std::ssize(tangents_); ++input) {
        for (Index i = 0; i < std::ssize(tangents_[input]); ++i) {
          if (tangents_[input][i] == 0) continue;
          // Equal values stay equal, which keeps their ties.
          const Index key = std::bit_cast<Index>(inputs_[input][i]);
          const double shift = std::min(kShift * std::abs(inputs_[input][i]),
                                        problem_.inputs[input].coordinates.room_both_ways(i) / 4) *
                               (2 * problem_.random.stream(draw).uniform(key) - 1);
          for (const int side : {0, 1})
            ends[side][input][i] += shift + (side == 0 ? step : -step) * tangents_[input][i];
        }
      }
      const std::vector<double> ahead = oracle_.outputs_at(ends[0]);
      const std::vector<double> behind = oracle_.outputs_at(ends[1]);
      for (std::size_t j = 0; j < truths_.size(); ++j) {
        const double drift = std::abs((ahead[j] - behind[j]) / (2 * step) - truths_[j].value) -
                             truths_[j].error - 2 * noise_[j] / step;
        // A change of a good part of the slope is a kink that was crossed.
        if (drift < truths_[j].terms / 4)
          sensitivities_[j] = std::max(sensitivities_[j], 2 * drift / kShift);
      }
    }
  }

  Oracle& oracle_;
  const Problem& problem_;
  HostPoint inputs_;
  HostPoint tangents_;
  std::vector<double> outputs_;
  std::vector<double> noise_;
  std::vector<Estimate> truths_;
  std::vector<double> sensitivities_;
  /// The longest step that stays inside the domains.
  double room_ = HUGE_VAL;
  /// How far a step may be off, since the moved inputs are rounded to double.
  double step_rounding_ = 0;
  double condition_ = 0;
  /// How much of an output's rounding can reach its tangent, from 0 to 1.
  double sharpness_ = 0;
};

}  // namespace

std::vector<Judgement> check_tangents(Oracle& oracle, const std::vector<Tensor>& input_tangents,
                                      const std::vector<Tensor>& output_tangents,
                                      const Allowances& allowances, double coarsest_unit) {
  const TangentCheck check(oracle, input_tangents);
  std::vector<Judgement> judgements;
  Index first = 0;
  for (const Slot& slot : oracle.problem().outputs) {
    const std::size_t k = judgements.size();
    judgements.push_back(is_float(slot.dtype)
                             ? check.judge(slot, first, output_tangents[k],
                                           allowances.empty() ? Allowance() : allowances[k],
                                           coarsest_unit)
                             : Judgement{Verdict::Skipped});
    first += slot.shape.size();
  }
  return judgements;
}

}  // namespace gradcheck::detail
