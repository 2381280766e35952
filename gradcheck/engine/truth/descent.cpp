#include <algorithm>
#include <cmath>

#include <gradcheck/engine/truth/descent.hpp>

namespace gradcheck::detail {

std::vector<Direction> bisect(const Subject& subject, const Screening& screening,
                              const std::vector<Index>& groups) {
  const Probes& probes = *screening.probes;
  std::vector<Direction> parts;
  std::vector<double> residuals;
  double least = HUGE_VAL;
  for (const Index d : groups) {
    parts.push_back(probes[d]);
    residuals.push_back(screening.readings[d].residual());
    least = std::min(least, std::abs(residuals.back()));
  }
  // A group's error may be 8 times its members'. Large residuals need no more than rough slopes.
  const Accuracy accuracy = subject.accuracy();
  const double coarseness = std::min(least / accuracy.typical / 256, 0x1p-12) / accuracy.relative;
  const Subject rough =
      subject.with_kernel(subject.kernel, subject.fineness * std::max(1.0, coarseness));
  while (true) {
    std::vector<Direction> halves;
    std::vector<std::size_t> open;
    for (std::size_t g = 0; g < parts.size(); ++g) {
      if (parts[g].size() == 1) continue;
      halves.push_back({parts[g].block, parts[g].begin, parts[g].begin + parts[g].size() / 2});
      open.push_back(g);
    }
    if (halves.empty()) return parts;
    const std::vector<Reading> readings = read(rough, probes.with_directions({halves}));
    for (std::size_t h = 0; h < halves.size(); ++h) {
      const std::size_t g = open[h];
      const double first = readings[h].residual();
      const double second = residuals[g] - first;
      const bool second_is_worse = std::abs(second) > std::abs(first);
      (second_is_worse ? parts[g].begin : parts[g].end) = halves[h].end;
      residuals[g] = second_is_worse ? second : first;
    }
  }
}

void descend(const Subject& subject, Screening& screening) {
  const Probes& probes = *screening.probes;
  const std::vector<Reading>& readings = screening.readings;
  const Blocks& blocks = subject.blocks;
  const double typical = subject.model.scale().typical;
  const double budget = subject.model.relative_budget();
  const auto residual = [&](Index d) { return d < 0 ? 0 : std::abs(readings[d].residual()); };
  std::vector<Index> worst(blocks.count(), -1);
  Index worst_of_all = 0;
  for (Index d = 0; d < probes.direction_count(); ++d) {
    if (probes[d].size() == 1) continue;
    if (!(residual(d) < residual(worst[probes[d].block]))) worst[probes[d].block] = d;
    if (residual(d) / readings[d].reference_size(typical) >
        residual(worst_of_all) / readings[worst_of_all].reference_size(typical))
      worst_of_all = d;
  }

  std::vector<Index> doubtful;
  std::vector<Direction> clear;
  for (const Index d : worst) {
    if (d < 0) continue;
    const Direction& group = probes[d];
    // The members' budgets could not add up to it.
    const bool is_gross =
        residual(d) > budget * std::max(typical * readings[d].norm, readings[d].truth.terms);
    if (!is_gross && blocks.colour_of(group.block) != blocks.colour_of(probes[worst_of_all].block))
      continue;
    if (residual(d) <= budget * typical / 2) {
      clear.push_back({group.block, group.begin, group.begin + 1});
    } else {
      doubtful.push_back(d);
    }
  }
  std::vector<Direction> singles = bisect(subject, screening, doubtful);
  singles.insert(singles.end(), clear.begin(), clear.end());
  read(subject, probes.with_directions({singles}), &screening.elements);
}

}  // namespace gradcheck::detail
