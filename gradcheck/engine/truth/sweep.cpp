#include <algorithm>
#include <cmath>

#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/engine/truth/packing.hpp>
#include <gradcheck/engine/truth/survey_line.hpp>
#include <gradcheck/engine/truth/sweep.hpp>
#include <gradcheck/engine/truth/thinning.hpp>

namespace gradcheck::detail {
namespace {

// Probes are measured this many directions at a time, as far as they are shorter.
constexpr Index kBatch = Index{1} << 17;

void measure_by_probes(const Subject& subject, ElementTruths& truths) {
  const Index groups = subject.blocks.size();
  const Index per_batch = std::max<Index>(1, kBatch / subject.blocks.count());
  const Weighting weighting = random_weighting(subject);
  const DeviceArray<double> weights = weighting.weights.on_host();
  for (Index first = 0; first < groups; first += per_batch) {
    const Probes probes =
        group_probes(subject, weighting, groups, {first, std::min(per_batch, groups - first)});
    const Estimates estimates = subject.differentiator.measure(probes, subject.accuracy());
    for (Index d = 0; d < probes.direction_count(); ++d) {
      const Index i = probes.first_element(d);
      truths.set(i, estimates[d].scaled(1 / weights.data()[i]));
    }
  }
}

// Where each element is a block, the survey has measured them all. Probes are for those that it
// left rough, and for a few that look wrong. False if the two disagree.
bool take_from_line(const Subject& subject, ElementTruths& truths) {
  const Index size = truths.size();
  const HostSurveyLine line(subject);
  const HostCoordinates x(subject.variable);
  const DeviceArray<double> kernel = subject.kernel.on_host();
  const Accuracy accuracy = subject.accuracy();
  enum State : std::uint8_t { kSettled, kRough, kSuspect };
  std::vector<State> states(size);
  parallel_ranges(size, subject.executor().threads(), [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      Estimate truth = line.along_block(i).scaled(1 / line.move(i));
      truth.error += kF64Unit * std::abs(truth.value * x.values[i] / line.move(i));
      truth.step = static_cast<float>(2 * std::abs(line.move(i)));
      truths.set(i, truth);
      const double budget = 4 * accuracy.relative * std::max(accuracy.typical, truth.terms);
      const double residual = std::abs(kernel.data()[i] - truth.value);
      // No better estimate could then put the element over budget.
      const bool is_clear = residual + truth.error <= budget;
      states[i] = !(truth.error <= budget / 4) && !is_clear ? kRough
                  : residual > budget                       ? kSuspect
                                                            : kSettled;
    }
  });

  const bool has_few_suspects = std::ranges::count(states, kSuspect) <= size / 16;
  std::vector<Index> open;
  for (Index i = 0; i < size; ++i) {
    if (states[i] == kRough || (states[i] == kSuspect && has_few_suspects)) open.push_back(i);
  }
  for (std::size_t first = 0; first < open.size(); first += kBatch) {
    const auto batch =
        std::span(open).subspan(first, std::min<std::size_t>(kBatch, open.size() - first));
    for (const Measured& measured : measure_elements(subject, batch, accuracy)) {
      const Estimate before = truths[measured.element];
      const double allowed = 4 * (before.error + measured.truth.error) +
                             4 * accuracy.relative * std::max(accuracy.typical, before.terms);
      if (std::abs(measured.truth.value - before.value) > allowed) return false;
      truths.set(measured.element, measured.truth);
    }
  }
  return true;
}

}  // namespace

ElementTruths measure_every_element(const Subject& subject) {
  ElementTruths truths(subject.executor().on_host(), subject.variable.size());
  const bool may_use_line = subject.blocks.size() == 1 && truths.size() > kKeptElements &&
                            subject.blocks.colour_count() == 1 && has_plain_slopes(subject);
  if (!may_use_line || !take_from_line(subject, truths)) measure_by_probes(subject, truths);
  return truths;
}

double typical_terms(const Subject& subject, const ElementTruths& truths) {
  const DeviceArray<double> terms = subject.executor().on_host().make(truths.size());
  parallel_ranges(truths.size(), subject.executor().threads(), [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) terms.data()[i] = truths[i].clear_terms();
  });
  return std::min(root_mean_square(terms), subject.bulk_share() * bulk_magnitude(terms));
}

Screening screen_elements(const Subject& subject, const ElementTruths& truths) {
  const DeviceArray<double> kernel = subject.kernel.on_host();
  const DeviceArray<double> roundings = subject.model.scale().output_rounding.on_host();
  const auto measured_at = [&](Index i) {
    return Measured{i, kernel.data()[i], truths[i],
                    roundings.size() == 0 ? 0 : roundings.data()[i]};
  };
  const double typical = subject.model.scale().typical;
  const double tightest = subject.model.relative_budget();
  const bool may_be_tied = subject.blocks.size() > 1 || subject.has_peers();
  const auto must_keep = [&](const Measured& measured) {
    const Estimate& truth = measured.truth;
    if (truth.kink || (may_be_tied && truth.term_count == 0)) return true;
    if (!(truth.error <= tightest * std::max(typical, truth.terms) / 2)) return true;
    return measured.budget_used(subject.budget(measured).passing) > 1;
  };
  return {.cover = Screening::Cover::Exhaustive,
          .elements = thin_out(subject, measured_at, must_keep),
          .has_every_suspect = true};
}

}  // namespace gradcheck::detail
