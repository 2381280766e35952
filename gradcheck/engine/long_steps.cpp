#include <algorithm>
#include <cmath>

#include <gradcheck/engine/long_steps.hpp>
#include <gradcheck/engine/slope_fit.hpp>

namespace gradcheck::detail {
namespace {

// The kernel's slope along each direction, with those of one probe moved by `fraction` of a step.
std::vector<pass::Claim> claims_at(const Subject& subject, const Probes& probes, Index probe,
                                   const Estimates& estimates, double fraction) {
  const Executor& executor = subject.executor();
  std::vector<double> steps(estimates.size());
  for (std::size_t d = 0; d < steps.size(); ++d) steps[d] = fraction * estimates[d].step;
  const DeviceArray<double> distances = executor.zeros(subject.variable.size());
  executor.for_each(probes.segments(probe),
                    pass::StepAlong{probes.weights(), steps.data(), distances.data()});
  std::vector<double> values = distances.download();
  const Coordinates& x = subject.variable.coordinates;
  for (Index i = 0; i < std::ssize(values); ++i)
    values[i] = x.values[i] + (std::abs(values[i]) < x.room(i, values[i]) ? values[i] : 0);
  const std::vector<double> gradient = subject.candidate.elsewhere(values);
  pass::Weights weights = probes.weights();
  weights.kernel = gradient.data();
  return probes.sum(pass::SumClaim{weights, subject.model.rule()});
}

}  // namespace

void allow_for_bends(const Subject& subject, const Probes& probes, Estimates& estimates) {
  const auto here = probes.sum(pass::SumClaim{probes.weights(), subject.model.rule()});
  std::vector<double> bends(estimates.size());
  for (Index p = 0; p < probes.count(); ++p) {
    for (const double fraction : {0.25, 0.5, 1.0}) {
      const auto ahead = claims_at(subject, probes, p, estimates, fraction);
      const auto behind = claims_at(subject, probes, p, estimates, -fraction);
      for (Index d = probes.begin(p); d < probes.end(p); ++d) {
        const double bend =
            ahead[d].weighted_sum + behind[d].weighted_sum - 2 * here[d].weighted_sum;
        bends[d] = std::isfinite(bend) ? std::max(bends[d], std::abs(bend)) : HUGE_VAL;
      }
    }
  }
  for (std::size_t d = 0; d < estimates.size(); ++d) estimates[d].error += bends[d];
}

std::optional<Bias> find_bias_by_long_steps(const Subject& subject) {
  const std::optional<double> allowed = subject.model.bias_budget(subject.blocks.size());
  if (!allowed) return std::nullopt;
  const Blocks& blocks = subject.blocks;
  const BudgetRule& rule = subject.model.rule();
  std::vector<double> signs(subject.variable.size());
  const Orientation orientation = subject.differentiator.orientation();
  for (Index i = 0; i < std::ssize(signs); ++i) {
    const double value = subject.kernel.data()[i];
    const double side = value < 0 ? -1 : 1;
    // A small element adds more curvature than slope.
    if (std::abs(value) > rule.typical / 4 && orientation(i, side) == side) signs[i] = side;
  }
  std::vector<Direction> directions(blocks.count());
  for (Index block = 0; block < blocks.count(); ++block)
    directions[block] = {block, 0, blocks.size()};
  const Probes probes(
      blocks, {blocks.offsets(), subject.executor().upload(std::move(signs)), subject.kernel},
      {directions});

  Estimates estimates = subject.differentiator.measure(probes, subject.accuracy());
  allow_for_bends(subject, probes, estimates);
  const std::vector<pass::OctaveSum> sums = probes.sum(pass::SumOctave{probes.weights(), rule});
  std::vector<Sample> samples;
  for (Index block = 0; block < blocks.count(); ++block) {
    const Estimate& truth = estimates[block];
    const pass::OctaveSum& sum = sums[block];
    if (sum.members == 0 || !std::isfinite(truth.error)) continue;
    const double deviation = kDeviationPerBudget * rule.typical * std::sqrt(sum.squared_budgets);
    // The blocks that were measured best count most.
    const double lever =
        std::pow(sum.kernel / (truth.error + deviation), 3) * rule.typical / sum.kernel;
    samples.push_back(
        {block, truth.value, sum.kernel - truth.value, truth.error, deviation, sum.scale, lever});
  }
  const std::optional<double> slope = significant_slope(samples, blocks.count(), *allowed, 2);
  if (!slope) return std::nullopt;
  return Bias{"the gradient is " + describe_slope(*slope, *allowed), true};
}

}  // namespace gradcheck::detail
