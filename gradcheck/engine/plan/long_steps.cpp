#include <algorithm>
#include <array>
#include <cmath>

#include <gradcheck/engine/judge/slope_fit.hpp>
#include <gradcheck/engine/plan/long_steps.hpp>
#include <gradcheck/engine/statistics.hpp>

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
                    pass::StepAlong{probes.weights(), steps.data(), 0, distances.data()});
  std::vector<double> values = distances.download();
  const Coordinates& x = subject.variable.coordinates;
  for (Index i = 0; i < std::ssize(values); ++i)
    values[i] = x.values[i] + (std::abs(values[i]) < x.room(i, values[i]) ? values[i] : 0);
  const std::vector<double> gradient = subject.candidate.elsewhere(values);
  pass::Weights weights = probes.weights();
  weights.kernel = gradient.data();
  return probes.sum(pass::SumClaim{weights, subject.model.rule()});
}

using Moves = std::vector<double>;

// Each element moves the way that raises the weighted outputs, by `length` of its reach.
Moves uphill(const Subject& subject, double length) {
  const Coordinates& x = subject.variable.coordinates;
  const double* const kernel = subject.kernel.data();
  // A small element adds more curvature than slope.
  const double least = root_mean_square(subject.kernel) / 4;
  Moves moves(subject.variable.size());
  for (Index i = 0; i < std::ssize(moves); ++i) {
    const double move = length * std::min(x.reach(i), x.room_both_ways(i));
    if (std::abs(kernel[i]) > least && move > 0)
      moves[i] = std::copysign(std::ldexp(1.0, std::ilogb(move)), kernel[i]);
  }
  return moves;
}

// Only the element of each block that does most. A product is straight along that line.
Moves steepest_alone(const Subject& subject, double length) {
  const Moves all = uphill(subject, length);
  const auto gain = [&](Index i) { return i < 0 ? 0 : all[i] * subject.kernel.data()[i]; };
  std::vector<Index> steepest(subject.blocks.count(), -1);
  for (Index i = 0; i < std::ssize(all); ++i) {
    Index& best = steepest[subject.blocks.block_of_element(i)];
    if (gain(i) > gain(best)) best = i;
  }
  Moves moves(all.size());
  for (const Index i : steepest) {
    if (i >= 0) moves[i] = all[i];
  }
  return moves;
}

// Keeps the elements' order, and so crosses no kink of a maximum or a sort.
Moves dilation(const Subject& subject, double length) {
  const Coordinates& x = subject.variable.coordinates;
  Moves moves(subject.variable.size());
  for (Index i = 0; i < std::ssize(moves); ++i) {
    if (length * std::abs(x.values[i]) < x.room_both_ways(i)) moves[i] = length * x.values[i];
  }
  return moves;
}

/// Each block's line from x - moves to x + moves. The forward kernel's change along it is the
/// integral of the backward kernel's slope, however long it is.
class Line {
 public:
  Line(const Subject& subject, Moves moves) : subject_(subject), moves_(std::move(moves)) {}

  std::vector<Sample> samples() const {
    const std::array slopes{slopes_at(-1), slopes_at(-0.5), slopes_at(0), slopes_at(0.5),
                            slopes_at(1)};
    const std::vector<OutputChange> ahead = changes_at(1);
    const std::vector<OutputChange> behind = changes_at(-1);
    const std::vector<pass::Total> noise =
        subject_.blocks.sum_outputs(pass::SumSquares{subject_.survey.noise.per_output.data()});
    const std::vector<double> cancelled = cancelled_terms();
    std::vector<Sample> samples;
    for (Index block = 0; block < subject_.blocks.count(); ++block) {
      const auto at = [&](int node) { return slopes[node][block]; };
      // Simpson's rule. A jump between two nodes shows in the third and fourth differences.
      const double integral = (at(0) + 4 * at(1) + 2 * at(2) + 4 * at(3) + at(4)) / 12;
      const double roughness = std::max(std::abs(at(0) - 4 * at(1) + 6 * at(2) - 4 * at(3) + at(4)),
                                        std::abs(at(4) - 2 * at(3) + 2 * at(1) - at(0))) /
                               4;
      const double change = (ahead[block].sum - behind[block].sum) / 2;
      const double deviation = std::sqrt(noise[block].sum) / 4 +
                               4 * subject_.oracle.problem().forward.unit * cancelled[block];
      // The blocks that were measured best count most.
      const double lever =
          integral / std::pow(deviation + 4 * roughness + std::abs(integral) / 256, 2);
      if (at(2) == 0 || !std::isfinite(change * lever)) continue;
      samples.push_back(
          {block, change, integral - change, roughness, deviation, std::abs(change), lever});
    }
    return samples;
  }

 private:
  // Per block: the size of the terms that cancel in the slope, whose rounding stays.
  std::vector<double> cancelled_terms() const {
    std::vector<double> up(subject_.blocks.count());
    std::vector<double> down(up.size());
    for (Index i = 0; i < std::ssize(moves_); ++i) {
      if (moves_[i] == 0) continue;
      const double gradient = subject_.kernel.data()[i];
      double& size = (moves_[i] * gradient < 0 ? down : up)[subject_.blocks.block_of_element(i)];
      size = std::hypot(size, subject_.variable.coordinates.values[i] * gradient);
    }
    std::ranges::transform(up, down, up.begin(), std::ranges::min);
    return up;
  }

  std::vector<double> slopes_at(double fraction) const {
    std::vector<double> values = subject_.variable.values.download();
    for (std::size_t i = 0; i < values.size(); ++i) values[i] += fraction * moves_[i];
    const std::vector<double> gradient = subject_.candidate.elsewhere(values);
    std::vector<double> slopes(subject_.blocks.count());
    for (Index i = 0; i < std::ssize(gradient); ++i) {
      if (moves_[i] != 0) slopes[subject_.blocks.block_of_element(i)] += moves_[i] * gradient[i];
    }
    return slopes;
  }

  std::vector<OutputChange> changes_at(double fraction) const {
    std::vector<OutputChange> changes;
    subject_.oracle.in_double().run(
        subject_.input, 1,
        [&](Index, double* distances) {
          subject_.executor().for_each(std::ssize(moves_),
                                       pass::Scale{moves_.data(), fraction, distances});
        },
        [&](Index, const DeviceArray<double>& change, Index) {
          changes = subject_.blocks.sum_outputs(
              pass::SumChanges{change.data(), subject_.survey.noise.per_output.data(), 1});
        });
    return changes;
  }

  const Subject& subject_;
  Moves moves_;
};

// Whether the lines' roughness is a small part of the error that they show.
bool is_smooth(const std::vector<Sample>& samples) {
  double roughness = 0;
  double error = 0;
  for (const Sample& sample : samples) {
    roughness += std::abs(sample.lever) * sample.uncertainty;
    error += sample.lever * sample.error;
  }
  return 4 * roughness < std::abs(error);
}

}  // namespace

// A smooth slope bends by the square of the distance, which extrapolation has already taken out.
void allow_for_bends(const Subject& subject, const Probes& probes, Estimates& estimates) {
  const auto here = probes.sum(pass::SumClaim{probes.weights(), subject.model.rule()});
  std::vector<double> bends(estimates.size());
  std::vector<double> rises(estimates.size());
  std::vector<double> roughness(estimates.size());
  for (Index p = 0; p < probes.count(); ++p) {
    for (const double fraction : {0.25, 0.5, 1.0}) {
      const auto ahead = claims_at(subject, probes, p, estimates, fraction);
      const auto behind = claims_at(subject, probes, p, estimates, -fraction);
      for (Index d = probes.begin(p); d < probes.end(p); ++d) {
        const double bend =
            ahead[d].weighted_sum + behind[d].weighted_sum - 2 * here[d].weighted_sum;
        // Kinks on both sides cancel in the bend, but not in the rise.
        const double rise = ahead[d].weighted_sum - behind[d].weighted_sum;
        const double excess = fraction == 0.25 ? 0
                                               : std::max(std::abs(bend - 4 * bends[d]),
                                                          std::abs(rise - 2 * rises[d]) / 2);
        roughness[d] = std::isfinite(bend) ? std::max(roughness[d], excess) : HUGE_VAL;
        bends[d] = bend;
        rises[d] = rise;
      }
    }
  }
  for (std::size_t d = 0; d < estimates.size(); ++d) estimates[d].error += roughness[d];
}

std::optional<Bias> find_bias_by_long_steps(const Subject& subject) {
  const std::optional<double> of_kernel = subject.model.bias_budget(subject.blocks.size());
  if (!of_kernel) return std::nullopt;
  const double unit = subject.oracle.problem().forward.unit;
  // The ends of the line are rounded, and the forward kernel has a bias of its own.
  const auto allowed = [&](double length) {
    return 2 * *of_kernel + 2 * unit / length + length * length / 16;
  };
  for (const double length : {0x1p-1, 0x1p-2, 0x1p-4, 0x1p-7}) {
    if (allowed(length) > 0.25) break;
    for (const auto plan : {uphill, steepest_alone, dilation}) {
      if (plan != uphill && (subject.blocks.size() == 1 || length < 0x1p-2)) break;
      const auto slope_at = [&](double each) {
        return significant_slope(Line(subject, plan(subject, each)).samples(),
                                 subject.blocks.count(), allowed(each), kPolicy.standard_errors);
      };
      const std::vector<Sample> samples = Line(subject, plan(subject, length)).samples();
      const auto slope = significant_slope(samples, subject.blocks.count(), allowed(length),
                                           kPolicy.standard_errors);
      // Several kinks between two nodes can look smooth, but hardly on a second line too.
      if (slope && (is_smooth(samples) || *slope * slope_at(length / 2).value_or(0) > 0))
        return Bias{"the gradient is " + describe_slope(*slope, allowed(length)), true};
    }
  }
  return std::nullopt;
}

}  // namespace gradcheck::detail
