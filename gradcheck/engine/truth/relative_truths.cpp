#include <algorithm>
#include <cmath>

#include <gradcheck/engine/truth/relative_truths.hpp>
#include <gradcheck/engine/truth/structure.hpp>

namespace gradcheck::detail {
namespace {

// Real's rounding, with seven bits in hand.
constexpr double kNoise = 0x1p-185;

// Far below the element's own size and below 1, and yet well inside Real's digits.
double step_at(double value) {
  const int exponent = value == 0 ? 0 : std::ilogb(value);
  return std::ldexp(1.0, std::max({std::min(exponent, 0) - 56, exponent - 140, -1000}));
}

}  // namespace

RelativeTruths::RelativeTruths(Oracle& oracle, int input, const HostPoint& point)
    : oracle_(oracle),
      problem_(oracle.problem()),
      input_(input),
      point_(point),
      blocks_(find_blocks(oracle, input, 0x1p-12)),
      here_(evaluator_at(point)),
      outputs_(here_->outputs().download()) {
  for (const Slot& slot : problem_.outputs)
    output_dtypes_.insert(output_dtypes_.end(), slot.shape.size(), slot.dtype);
}

std::unique_ptr<Evaluator> RelativeTruths::evaluator_at(const HostPoint& point) const {
  Evaluator::Point arrays;
  for (const std::vector<double>& values : point)
    arrays.push_back(problem_.executor.upload(values));
  return Evaluator::in_real(arrays, problem_, oracle_.budget());
}

std::vector<Estimate> RelativeTruths::measure(Evaluator& evaluator, const Probe& probe) const {
  const std::vector<double>& values = point_[input_];
  std::array<std::vector<double>, 2> changes;
  Coordinates x = problem_.inputs[input_].coordinates;
  x.values = values.data();
  const auto can_move = [&](Index i) {
    return std::isfinite(values[i]) && x.room_both_ways(i) > 2 * step_at(values[i]);
  };
  evaluator.run(
      input_, 2,
      [&](Index side, double* distances) {
        std::fill_n(distances, values.size(), 0);
        for (const Index i : probe)
          distances[i] = can_move(i) ? (side == 0 ? 1 : -1) * step_at(values[i]) : 0;
      },
      [&](Index side, const DeviceArray<double>& change, Index) {
        changes[side] = change.download();
      });

  std::vector<Estimate> estimates(probe.size());
  for (std::size_t k = 0; k < probe.size(); ++k) {
    if (can_move(probe[k])) estimates[k] = sum_changes(probe[k], changes[0], changes[1]);
  }
  return estimates;
}

Estimate RelativeTruths::sum_changes(Index element, const std::vector<double>& ahead,
                                     const std::vector<double>& behind) const {
  const double value = point_[input_][element];
  const double step = step_at(value);
  Estimate estimate{0, 0};
  double gap = 0;
  double largest = 0;
  bool is_in_range = true;
  for (const Index j : blocks_.outputs_of(blocks_.block_of_element(element))) {
    const double weight = std::abs(problem_.upstream.data()[j]);
    if (weight == 0) continue;
    const double term = (ahead[j] - behind[j]) / (2 * step);
    estimate.error += kNoise * weight * std::max(std::abs(outputs_[j]), 1.0) / step;
    if (ahead[j] == 0 && behind[j] == 0) continue;
    estimate.value += term;
    estimate.terms = std::hypot(estimate.terms, term);
    ++estimate.term_count;
    gap += std::abs(ahead[j] + behind[j]) / step;
    if (std::abs(term) < largest) continue;
    largest = std::abs(term);
    const FloatFormat format = float_format(output_dtypes_[j]);
    is_in_range = outputs_[j] == 0 || (std::abs(outputs_[j]) >= format.smallest_normal &&
                                       std::abs(outputs_[j]) < format.largest / 2);
    // The step at a huge value is long, and suits only a function that changes on that scale.
    if (std::abs(value) > 0x1p100 &&
        std::abs(term * value) > 0x1p12 * weight * std::abs(outputs_[j]))
      is_in_range = false;
  }
  // At a huge value, a reference that does not move may have cancelled all its digits.
  const bool is_blind = estimate.term_count == 0 && std::abs(value) > 0x1p80;
  const bool is_smooth = gap <= 0x1p-16 * estimate.terms + 4 * estimate.error;
  if (!is_in_range || is_blind || !is_smooth) return {};
  estimate.error += gap;
  return estimate;
}

std::vector<double> RelativeTruths::drifts(const Probe& probe, const std::vector<Estimate>& truths,
                                           double shift) {
  constexpr Index kDraws = 4;
  for (Index draw = std::ssize(shifted_); draw < kDraws; ++draw) {
    HostPoint point = point_;
    for (Index input = 0; input < std::ssize(point); ++input) {
      if (!problem_.inputs[input].differentiable) continue;
      Coordinates x = problem_.inputs[input].coordinates;
      x.values = point_[input].data();
      problem_.executor.for_each(
          std::ssize(point[input]),
          pass::Shift{x, problem_.random.stream("drift").stream(draw).stream(input), shift,
                      point[input].data()});
    }
    shifted_.push_back(evaluator_at(point));
  }
  std::vector<double> drifts(probe.size());
  for (const auto& evaluator : shifted_) {
    const std::vector<Estimate> moved = measure(*evaluator, probe);
    for (std::size_t k = 0; k < probe.size(); ++k) {
      const double drift = std::abs(moved[k].value - truths[k].value);
      const bool has_lost_it =
          std::isinf(moved[k].error) || drift > truths[k].terms / 16 + truths[k].error;
      drifts[k] = has_lost_it ? HUGE_VAL : std::max(drifts[k], drift);
    }
  }
  return drifts;
}

}  // namespace gradcheck::detail
