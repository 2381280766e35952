#include <algorithm>
#include <cmath>

#include <gradcheck/core/statistics.hpp>
#include <gradcheck/engine/screening.hpp>

namespace gradcheck::detail {
namespace {

/// The members of a block from `begin` to `end` of their random order.
struct Group {
  Index size() const { return end - begin; }

  Index block;
  Index begin;
  Index end;
  double residual = 0;
};

class Grouping {
 public:
  explicit Grouping(const Subject& subject)
      : subject_(subject),
        order_(subject.random.stream("groups").permutation(subject.blocks.size())),
        random_(subject.random.stream("weights")) {}

  void add_to(Probe& probe, const Group& group) const {
    for (Index rank = group.begin; rank < group.end; ++rank) {
      const Index element = subject_.blocks.element(group.block, order_[rank]);
      probe.add(group.block, element, weight(element));
    }
  }

 private:
  // Unequal magnitudes keep two swapped elements from cancelling, and few bits keep moves exact.
  // Large elements weigh less, or their rounding would drown the others.
  double weight(Index element) const {
    const double side = subject_.differentiator.orient(element, random_.sign(element));
    const double magnitude = 1 + std::floor(1024 * random_.uniform(element)) / 1024;
    if (subject_.differentiator.has_fixed_step())
      return subject_.blocks.size() == 1 ? side : side * magnitude;
    const ErrorModel& model = subject_.model;
    const double size = std::max(std::abs(subject_.kernel[element]),
                                 model.is_swamped() ? 0 : model.output_rounding(element) / 2);
    const double excess = size / (4 * model.scale().typical);
    if (!(excess > 1)) return side * magnitude;
    return std::ldexp(side * magnitude, -1 - std::ilogb(std::min(excess, 0x1p200)));
  }

  const Subject& subject_;
  std::vector<Index> order_;
  Random random_;
};

std::vector<std::vector<Reading>> read(const Subject& subject, std::span<const Probe> probes) {
  const Estimates estimates = subject.differentiator.measure(probes, subject.accuracy());
  std::vector<std::vector<Reading>> readings(probes.size());
  for (std::size_t p = 0; p < probes.size(); ++p) {
    readings[p].reserve(probes[p].size());
    for (Index d = 0; d < probes[p].size(); ++d) {
      double sum = 0;
      double squares = 0;
      for (const auto& [element, weight] : probes[p].weights(d)) {
        sum += weight * subject.kernel[element];
        squares += weight * weight;
      }
      readings[p].push_back({probes[p].block(d), sum, estimates[p][d], std::sqrt(squares)});
    }
  }
  return readings;
}

void take_single_elements(const Probe& probe, const std::vector<Reading>& readings,
                          std::vector<Measured>& elements) {
  for (Index d = 0; d < probe.size(); ++d) {
    if (const auto weights = probe.weights(d); weights.size() == 1) {
      elements.push_back({weights[0].element, readings[d].truth.scaled(1 / weights[0].distance)});
    }
  }
}

// Halves each group, keeping the half with the larger residual, until one element is left.
void descend(const Subject& subject, const Grouping& grouping, std::vector<Group>& groups) {
  while (true) {
    Probe probe;
    std::vector<Group*> halved;
    for (Group& group : groups) {
      if (group.size() == 1) continue;
      grouping.add_to(probe, {group.block, group.begin, group.begin + group.size() / 2});
      halved.push_back(&group);
    }
    if (halved.empty()) return;
    const std::vector<Reading> readings = read(subject, {&probe, 1}).front();
    for (std::size_t d = 0; d < halved.size(); ++d) {
      Group& group = *halved[d];
      const Index middle = group.begin + group.size() / 2;
      const double first = readings[d].residual();
      const double second = group.residual - first;
      group = std::abs(second) > std::abs(first) ? Group{group.block, middle, group.end, second}
                                                 : Group{group.block, group.begin, middle, first};
    }
  }
}

}  // namespace

Screening::Screening(const Subject& subject, Index groups)
    : probes(groups), exhaustive_(groups == subject.blocks.size()) {
  const Grouping grouping(subject);
  const auto group = [&](Index block, Index p) {
    return Group{block, p * subject.blocks.size() / groups,
                 (p + 1) * subject.blocks.size() / groups};
  };
  for (Index p = 0; p < groups; ++p) {
    for (Index block = 0; block < subject.blocks.count(); ++block) {
      grouping.add_to(probes[p], group(block, p));
    }
  }
  readings = read(subject, probes);
  for (Index p = 0; p < groups; ++p) take_single_elements(probes[p], readings[p], elements);
  if (exhaustive_) return;

  std::vector<Group> worst;
  for (Index block = 0; block < subject.blocks.count(); ++block) {
    Group candidate{block, 0, 0};
    for (Index p = 0; p < groups; ++p) {
      const double residual = readings[p][block].residual();
      if (group(block, p).size() == 1 || std::abs(residual) < std::abs(candidate.residual))
        continue;
      candidate = group(block, p);
      candidate.residual = residual;
    }
    worst.push_back(candidate);
  }
  descend(subject, grouping, worst);
  Probe last;
  for (const Group& single : worst) grouping.add_to(last, single);
  take_single_elements(last, read(subject, {&last, 1}).front(), elements);
}

double Screening::typical_terms(const Subject& subject) const {
  std::vector<double> terms;
  for (const auto& of_probe : readings) {
    for (const Reading& reading : of_probe) {
      const Estimate& truth = reading.truth;
      // The squares of very small terms underflow.
      const double size = truth.terms > 0 ? truth.terms : std::abs(truth.value);
      terms.push_back(truth.kink || size > 4 * truth.error ? size / reading.norm : 0);
    }
  }
  if (exhaustive_) return typical_magnitude(terms);
  // The groups' rms leaves out the large elements, which weigh less, and the survey's is rough. The
  // kernel's only chooses between the two. A group's rms is about twice its median element.
  const double least = root_mean_square(terms);
  const double rms = std::clamp(root_mean_square(subject.kernel), least,
                                std::max(least, subject.model.scale().rms));
  return std::min(rms, bulk_magnitude(terms) / 2);
}

}  // namespace gradcheck::detail
