#include <algorithm>
#include <bit>
#include <cmath>

#include <gradcheck/engine/truth/extrapolation.hpp>
#include <gradcheck/engine/truth/survey.hpp>
#include <gradcheck/engine/truth/tangent_truths.hpp>

namespace gradcheck::detail {

TangentTruths::TangentTruths(Oracle& oracle, const std::vector<Tensor>& tangents)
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

std::vector<double> TangentTruths::change(const HostPoint& direction, double step) const {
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
void TangentTruths::difference(double step) {
  const std::array changes{change(tangents_, step), change(tangents_, -step),
                           change(tangents_, 2 * step), change(tangents_, -2 * step)};
  for (std::size_t j = 0; j < truths_.size(); ++j) {
    Extrapolation table(
        {.first_step = step,
         .longest_step = 2 * step,
         .least_noise = 2 * noise_[j] +
                        std::max(std::abs(changes[0][j]) / step, truths_[j].terms) * step_rounding_,
         .fixed_rows = 2,
         .most_runs = 1});
    for (const int row : {0, 2}) {
      if (!table.done()) table.add_row({.sum = changes[row][j]}, {.sum = changes[row + 1][j]});
    }
    Estimate estimate = table.estimate();
    Estimate& best = truths_[j];
    estimate.terms = std::max(estimate.terms, best.terms);
    if (estimate.error < best.error &&
        !(std::abs(estimate.value - best.value) > estimate.error + best.error))
      best = estimate;
  }
}

// With random signs, an output's slope is about as large as the terms that it sums. Two
// terms that cancel do so in half of the draws.
void TangentTruths::measure_terms() {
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

void TangentTruths::measure_sensitivities() {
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

}  // namespace gradcheck::detail
