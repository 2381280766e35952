#include <algorithm>
#include <cmath>

#include <gradcheck/engine/truth/nearby.hpp>
#include <gradcheck/engine/truth/packing.hpp>

namespace gradcheck::detail {
namespace {

Estimates slopes_around(const Subject& subject, const Packing& packing, Evaluator& evaluator) {
  const Accuracy accuracy{subject.model.scale().typical, kSensitivityShift / 8};
  return packing.per_element(
      subject, subject.differentiator.measure_around(evaluator, packing.probes(), accuracy));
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
    const Estimates slopes = slopes_around(subject, packing, *subject.oracle.shifted(shift, draw));
    for (std::size_t i = 0; i < elements.size(); ++i) nearby[i].slopes.push_back(slopes[i]);
  };
  // Two shifts, since the effects of one can cancel by chance.
  const auto add_drifts = [&](double shift) {
    for (const Index draw : {1, 2}) {
      measure(shift, draw);
      for (std::size_t i = 0; i < elements.size(); ++i) {
        const Estimate& truth = elements[i]->truth;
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
  if (subject.model.rule().computes_in_f32()) {
    measure(-kSensitivityShift, 1);  // One of two opposite shifts crosses a kink that is close.
  } else if (std::ranges::equal(nearby, elements, is_lost)) {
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
    const Estimates slopes = slopes_around(
        subject, packing,
        *Evaluator::in_double(point, subject.oracle.problem(), subject.oracle.budget()));
    for (std::size_t k = 0; k < elements.size(); ++k) both[k].push_back(slopes[k]);
  }
  return both;
}

}  // namespace gradcheck::detail
