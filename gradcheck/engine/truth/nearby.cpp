#include <algorithm>
#include <cmath>
#include <ranges>

#include <gradcheck/engine/truth/nearby.hpp>
#include <gradcheck/engine/truth/packing.hpp>

namespace gradcheck::detail {
namespace {

Estimates slopes_around(const Subject& subject, const Packing& packing,
                        const Evaluator::Point& point, bool is_careful = false) {
  const Accuracy accuracy{subject.model.scale().typical, kSensitivityShift / 8, is_careful};
  return packing.per_element(
      subject, subject.differentiator.measure_around(point, packing.probes(), accuracy));
}

}  // namespace

std::vector<Index> positions_of(std::span<Measured* const> elements) {
  std::vector<Index> positions(elements.size());
  std::ranges::transform(elements, positions.begin(), &Measured::element);
  return positions;
}

std::vector<Nearby> measure_nearby(const Subject& subject, std::span<Measured* const> elements) {
  std::vector<Nearby> nearby(elements.size());
  if (subject.is_coarse()) return nearby;
  const Packing packing = Packing::of_elements(subject, positions_of(elements));
  const auto measure = [&](double shift, Index draw) {
    // An element that needs a shorter shift is so steep that double may not resolve it.
    const Estimates slopes =
        slopes_around(subject, packing, subject.oracle.shifted_point(shift, draw),
                      std::abs(shift) < kSensitivityShift);
    for (std::size_t i = 0; i < elements.size(); ++i) nearby[i].slopes.push_back(slopes[i]);
  };
  // Two shifts, since the effects of one can cancel by chance.
  const auto add_drifts = [&](double shift) {
    for (const Index draw : {1, 2}) {
      measure(shift, draw);
      for (std::size_t i = 0; i < elements.size(); ++i) {
        const Estimate& truth = elements[i]->truth;
        const Estimate& slope = nearby[i].slopes.back();
        // Terms may drift together and cancel, as their roundings do not. Only Real knows them
        // well.
        const bool knows_terms =
            shift < kSensitivityShift && subject.differentiator.careful_means_real();
        const double drift = std::max(std::abs(slope.value - truth.value),
                                      knows_terms ? std::abs(slope.terms - truth.terms) : 0) -
                             slope.error - truth.error;
        nearby[i].sensitivity = std::max(nearby[i].sensitivity, drift / shift);
      }
    }
  };
  add_drifts(kSensitivityShift);
  // A shift that changes all of an element shows only a bound, which is too low for f64.
  const auto is_lost = [&](std::size_t i) {
    const double truth = elements[i]->truth.value;
    return std::ranges::any_of(nearby[i].slopes, [&](const Estimate& slope) {
      return 4 * (std::abs(slope.value - truth) + slope.error) > std::abs(truth);
    });
  };
  if (subject.model.rule().computes_in_f32()) {
    measure(-kSensitivityShift, 1);  // One of two opposite shifts crosses a kink that is close.
  } else if (std::ranges::any_of(std::views::iota(std::size_t{0}, elements.size()), is_lost)) {
    add_drifts(kSensitivityShift * kSensitivityShift);
  }
  return nearby;
}

std::vector<Estimates> slopes_along_errors(const Subject& subject,
                                           std::span<Measured* const> elements, double distance,
                                           double least_size) {
  const Packing packing = Packing::of_elements(subject, positions_of(elements));
  const HostCoordinates x(subject.variable);
  std::vector<Estimates> both(elements.size());
  for (const double side : {1, -1}) {
    std::vector<double> values = subject.variable.values.download();
    for (const Measured* measured : elements) {
      const Index i = measured->element;
      const double way = measured->kernel > measured->truth.value ? side : -side;
      if (std::isfinite(values[i])) {
        values[i] += way * std::min(distance * std::max(std::abs(values[i]), least_size),
                                    x.room_both_ways(i) / 4);
      }
    }
    Evaluator::Point point = subject.oracle.point();
    point[subject.input] = subject.executor().upload(std::move(values));
    const Estimates slopes = slopes_around(subject, packing, point);
    for (std::size_t k = 0; k < elements.size(); ++k) both[k].push_back(slopes[k]);
  }
  return both;
}

}  // namespace gradcheck::detail
