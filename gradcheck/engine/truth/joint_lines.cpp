#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/engine/truth/joint_lines.hpp>
#include <gradcheck/engine/truth/step_planner.hpp>

namespace gradcheck::detail {
namespace {

// Relative to an input's size. The fourth power of the first is far below double's rounding, and
// that of the second, summed over a million outputs, below an f64 budget.
constexpr double kShortStep = 0x1p-18;
constexpr double kLongStep = 0x1p-11;
// Where only that can drown the noise. It works for a function that is nearly straight.
constexpr double kLongestStep = 0x1p-5;
// A step below this share of an element is mostly lost in its rounding.
constexpr double kLeastStep = 0x1p-40;
// An f32 statistic of so many elements may absorb the whole short line, and show no noise.
constexpr Index kAbsorbingSize = Index{1} << 12;
// In deviations. That of fewer outputs may be small by chance, and is taken to be that much larger.
constexpr double kNoiseBound = 4;
constexpr Index kFewNoiseSamples = 64;
// The short line only guards against errors that cancel along the long one.
constexpr double kShortLineNoise = 4;

// The farthest point lies up to four steps away.
double longest_step(const Variable& x) {
  double longest = kLongestStep * x.coordinates.least_reach;
  if (std::isfinite(x.coordinates.lower) || std::isfinite(x.coordinates.upper)) {
    const pass::Total room =
        x.values.executor().reduce(x.size(), pass::FindLeastRoom{x.coordinates});
    longest = std::min(longest, 1 / room.largest / 8);
  }
  return power_of_two_below(longest);
}

}  // namespace

JointLines::JointLines(Oracle& oracle, const JointClaims& claims, double tolerance)
    : executor_(oracle.problem().executor),
      tolerance_(tolerance),
      short_{oracle.problem().random.stream("short line")},
      long_{oracle.problem().random.stream("long line")} {
  const Problem& problem = oracle.problem();
  for (const auto& [input, claim] : claims) {
    const Variable& x = problem.inputs[input];
    const double longest = longest_step(x);
    const double step =
        std::min(longest, power_of_two_below(kShortStep * x.coordinates.least_reach));
    if (step <= kLeastStep * quantile(x.values, 1)) continue;
    short_.steps[input] = step;
    long_.steps[input] = longest;
  }
  if (short_.steps.empty()) return;
  noise_ = walk(oracle, short_);

  const Reading reading = read(short_, problem.upstream, claims);
  bool may_confirm = false;
  for (auto& [input, step] : long_.steps) {
    const JointClaim& claim = claims.at(input);
    // The noise should be half of the tolerance, and must be within the coarsest error.
    const double longest_usual = kLongStep * problem.inputs[input].coordinates.least_reach;
    const double for_noise = 4 * reading.noise / (tolerance * claim.typical);
    const bool may_hide_noise =
        problem.forward.may_round_inside() && problem.inputs[input].size() >= kAbsorbingSize;
    const double usual = may_hide_noise ? longest_usual : std::min(for_noise, longest_usual);
    const double needed =
        std::max(usual, 2 * reading.noise / (claim.coarsest_error * claim.typical));
    if (needed < step) step = std::max(short_.steps[input], power_of_two_below(needed));
    may_confirm =
        may_confirm || (resolves(reading, claim, step) &&
                        agrees(reading, kShortLineNoise, short_.steps[input] * claim.typical));
  }
  if (!may_confirm) return;
  // An input that no step resolves must not bend the line for the others.
  for (auto& [input, step] : long_.steps) {
    if (!resolves(reading, claims.at(input), step)) step = short_.steps[input];
  }
  walk(oracle, long_);
}

std::vector<int> JointLines::inputs() const {
  const auto keys = std::views::keys(short_.steps);
  return {keys.begin(), keys.end()};
}

DeviceArray<double> JointLines::walk(Oracle& oracle, Line& line) {
  constexpr std::array kMultiples{-2.0, -1.0, 1.0, 2.0};
  const Problem& problem = oracle.problem();
  const auto point_of = [&](Index k) {
    Evaluator::Point point = oracle.point();
    for (const auto& [input, step] : line.steps) {
      const DeviceArray<double>& values = problem.inputs[input].values;
      point[input] = problem.executor.make(values.size());
      problem.executor.for_each(
          values.size(), pass::MoveJointly{{line.random.stream(input), kMultiples.at(k) * step},
                                           values.data(),
                                           point[input].data()});
    }
    return point;
  };
  const auto y = outputs_at_points(kMultiples.size(), point_of, problem, oracle.budget());
  problem.executor.for_each(problem.output_count(),
                            pass::DifferenceJointLine{y[0].data(), y[1].data(), y[2].data(),
                                                      y[3].data(), oracle.outputs().data()});
  line.slopes = y[0];
  return y[1];
}

JointLines::Reading JointLines::read(const Line& line, const DeviceArray<double>& upstream,
                                     const JointClaims& claims) const {
  const pass::JointTruth truth = executor_.reduce(
      upstream.size(), pass::SumJointTruth{upstream.data(), line.slopes.data(), noise_.data()});
  double claimed = 0;
  for (const auto& [input, step] : line.steps) {
    const DeviceArray<double>& gradient = claims.at(input).gradient;
    claimed += executor_
                   .reduce(gradient.size(),
                           pass::SumJointClaim{{line.random.stream(input), step}, gradient.data()})
                   .value;
  }
  return {std::abs(claimed - truth.slope), (truth.outputs < kFewNoiseSamples ? kNoiseBound : 1) *
                                               kNoiseBound * std::sqrt(truth.squared_noise)};
}

bool JointLines::resolves(const Reading& reading, const JointClaim& claim, double step) {
  const double effect = step * claim.typical;
  return effect > 0 && reading.noise <= claim.coarsest_error * effect;
}

// `effect` is what a typical element adds to the slope, at least.
bool JointLines::agrees(const Reading& reading, double noise_factor, double effect) const {
  return reading.residual <= noise_factor * reading.noise + tolerance_ * effect;
}

JointFits JointLines::fit(const DeviceArray<double>& upstream, const JointClaims& claims) const {
  JointFits fits;
  for (const auto& [input, claim] : claims) fits[input] = {};
  if (short_.steps.empty()) return fits;
  const Reading first = read(short_, upstream, claims);
  const Reading second =
      long_.slopes.size() > 0 ? read(long_, upstream, claims) : Reading{HUGE_VAL, first.noise};
  for (const auto& [input, step] : long_.steps) {
    const JointClaim& claim = claims.at(input);
    const double effect = step * claim.typical;
    if (!resolves(second, claim, step)) continue;
    const bool is_confirmed =
        agrees(first, kShortLineNoise, short_.steps.at(input) * claim.typical) &&
        agrees(second, 1, effect);
    fits[input] = {is_confirmed ? JointFit::Kind::Confirmed : JointFit::Kind::Contradicted,
                   (second.residual + second.noise) / effect,
                   std::max(0.0, second.residual - second.noise) / (tolerance_ * effect)};
  }
  return fits;
}

}  // namespace gradcheck::detail
