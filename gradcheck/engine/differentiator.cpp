#include <algorithm>
#include <array>
#include <cmath>

#include <gradcheck/core/parallel.hpp>
#include <gradcheck/engine/differentiator.hpp>
#include <gradcheck/op/guarded_call.hpp>

namespace gradcheck::detail {
namespace {

// Real is some hundred times slower than double. Unasked, it is used on cases of up to this many
// elements, and refines estimates until elements times evaluations reaches the second figure.
constexpr Index kLargestRealCase = Index{1} << 15;
constexpr Index kRealWork = Index{1} << 19;

Estimates estimates_of(const std::vector<std::vector<Ladder>>& ladders) {
  Estimates estimates(ladders.size());
  for (std::size_t p = 0; p < ladders.size(); ++p) {
    estimates[p].reserve(ladders[p].size());
    for (const Ladder& ladder : ladders[p]) estimates[p].push_back(ladder.estimate());
  }
  return estimates;
}

}  // namespace

void Probe::add(Index block, Index element, double weight) {
  if (blocks_.empty() || blocks_.back() != block) {
    blocks_.push_back(block);
    starts_.push_back(std::ssize(weights_));
  }
  weights_.push_back({element, weight});
}

std::span<const Move> Probe::weights(Index direction) const {
  const Index end = direction + 1 < size() ? starts_[direction + 1] : std::ssize(weights_);
  return std::span(weights_).subspan(starts_[direction], end - starts_[direction]);
}

Differentiator::Differentiator(Oracle& oracle, int input, const Survey& survey,
                               const Blocks& blocks, std::span<const double> hint, bool always_real)
    : oracle_(oracle),
      input_(input),
      variable_(oracle.problem().inputs[input]),
      survey_(survey),
      blocks_(blocks),
      planner_(variable_, oracle.config(), survey, blocks, hint),
      always_real_(always_real),
      real_allowance_(kRealWork / oracle.problem().size()),
      reserve_(oracle.budget().remaining() / 4) {
  if (always_real && !survey.holds_in_real(oracle, input)) {
    throw OpFailure(
        "the reference has other slopes in Real than in double; it must not convert "
        "its scalars to a built-in type");
  }
  // What does not move in double may only be too small for it.
  always_real_ = always_real || (!survey.responds && real_is_usable());
}

double Differentiator::orient(Index element, double side) const {
  if (oracle_.config().stencil == Stencil::Forward) side = 1;
  if (oracle_.config().stencil == Stencil::Backward) side = -1;
  return variable_.inward(element, side);
}

int Differentiator::bookkeeping_threads() const {
  constexpr Index kWorthThreads = Index{1} << 15;
  return variable_.size() < kWorthThreads ? 1 : thread_count(oracle_.config().threads);
}

bool Differentiator::real_is_usable() {
  if (!real_is_usable_) {
    real_is_usable_ =
        oracle_.has_real_within(kLargestRealCase) && survey_.holds_in_real(oracle_, input_);
  }
  return *real_is_usable_;
}

Estimates Differentiator::measure(std::span<const Probe> probes, const Accuracy& accuracy) {
  const bool real = always_real_ || (accuracy.careful && careful_means_real());
  const Ladders ladders =
      climb(real ? oracle_.in_real() : oracle_.in_double(), probes, accuracy, {.real = real});
  Estimates estimates = estimates_of(ladders);
  if (!real) refine_in_real(probes, accuracy, ladders, estimates);
  if (!accuracy.careful && (has_fixed_step() || oracle_.config().stencil != Stencil::Automatic)) {
    use_configured_stencil(probes, accuracy, estimates);
  }
  return estimates;
}

// A step that is far too long cannot see its own error, so the automatic estimate supplies it.
void Differentiator::use_configured_stencil(std::span<const Probe> probes, const Accuracy& accuracy,
                                            Estimates& estimates) {
  const Ladders ladders = climb(always_real_ ? oracle_.in_real() : oracle_.in_double(), probes,
                                accuracy, {.real = always_real_, .as_configured = true});
  for (std::size_t p = 0; p < probes.size(); ++p) {
    for (std::size_t d = 0; d < estimates[p].size(); ++d) {
      Estimate& estimate = estimates[p][d];
      if (estimate.kink) continue;
      const double configured = ladders[p][d].estimate().value;
      estimate.error += std::abs(configured - estimate.value);
      estimate.value = configured;
    }
  }
}

Estimates Differentiator::measure_around(Evaluator& evaluator, std::span<const Probe> probes,
                                         const Accuracy& accuracy) {
  return estimates_of(climb(evaluator, probes, accuracy, {}));
}

void Differentiator::refine_in_real(std::span<const Probe> probes, const Accuracy& accuracy,
                                    const Ladders& ladders, Estimates& estimates) {
  constexpr Index kEvaluationsPerProbe = 4;
  const Index affordable =
      std::min(real_allowance_, oracle_.budget().remaining() - reserve_) / kEvaluationsPerProbe;
  std::vector<Probe> again;
  std::vector<Estimate*> replaced;
  for (std::size_t p = 0; p < probes.size() && std::ssize(again) < affordable; ++p) {
    Probe probe;
    for (Index d = 0; d < probes[p].size(); ++d) {
      if (ladders[p][d].shortfall() <= 2) continue;
      for (const Move& move : probes[p].weights(d)) {
        probe.add(probes[p].block(d), move.element, move.distance);
      }
      replaced.push_back(&estimates[p][d]);
    }
    if (probe.size() > 0) again.push_back(std::move(probe));
  }
  if (again.empty() || !real_is_usable()) return;

  const Index used = oracle_.budget().used;
  auto target = replaced.begin();
  for (const auto& of_probe : climb(oracle_.in_real(), again, accuracy, {.real = true})) {
    for (const Ladder& ladder : of_probe) {
      Estimate& estimate = **target++;
      if (std::isfinite(ladder.estimate().error)) estimate = ladder.estimate();
    }
  }
  real_allowance_ -= oracle_.budget().used - used;
}

Differentiator::Ladders Differentiator::climb(Evaluator& evaluator, std::span<const Probe> probes,
                                              const Accuracy& accuracy, Method method) {
  Ladders ladders(probes.size());
  parallel_for(std::ssize(probes), bookkeeping_threads(), [&](Index p, int) {
    ladders[p].reserve(probes[p].size());
    for (Index d = 0; d < probes[p].size(); ++d) {
      ladders[p].emplace_back(
          planner_.plan(probes[p].block(d), probes[p].weights(d), accuracy, method));
    }
  });
  while (climb_one_rung(evaluator, probes, ladders, method.real)) {
  }
  return ladders;
}

bool Differentiator::climb_one_rung(Evaluator& evaluator, std::span<const Probe> probes,
                                    Ladders& ladders, bool real) {
  struct Job {
    Index probe;
    int side;
  };
  const auto moves_on = [](const Ladder& ladder, int side) {
    return !ladder.done() && ladder.takes_side(side);
  };
  std::vector<Job> jobs;
  bool needed = false;
  for (Index p = 0; p < std::ssize(probes); ++p) {
    needed = needed || std::ranges::any_of(ladders[p], &Ladder::needs_rung);
    for (const int side : {1, -1}) {
      const auto moves = [&](const Ladder& ladder) { return moves_on(ladder, side); };
      if (std::ranges::any_of(ladders[p], moves)) jobs.push_back({p, side});
    }
  }
  if (jobs.empty() || (!needed && oracle_.budget().remaining() - std::ssize(jobs) < reserve_)) {
    return false;
  }

  const auto displace = [&](Index job, std::vector<Move>& moves) {
    const auto [p, side] = jobs[job];
    for (Index d = 0; d < probes[p].size(); ++d) {
      if (!moves_on(ladders[p][d], side)) continue;
      for (const Move& weight : probes[p].weights(d)) {
        moves.push_back({weight.element, side * ladders[p][d].step() * weight.distance});
      }
    }
  };
  std::vector<std::array<std::vector<Change>, 2>> changes(probes.size());
  const auto collect = [&](Index job, std::span<const double> change) {
    const auto [p, side] = jobs[job];
    std::vector<Change> sums = sum_per_block(change, real);
    Index unexplained = 0;
    for (const Change& sum : sums) unexplained += sum.moved;
    for (Index d = 0; d < probes[p].size(); ++d) {
      if (moves_on(ladders[p][d], side)) unexplained -= sums[probes[p].block(d)].moved;
    }
    if (unexplained > 0) throw WrongBlocks{};
    changes[p][side > 0 ? 0 : 1] = std::move(sums);
  };
  evaluator.run(input_, std::ssize(jobs), displace, collect);

  parallel_for(std::ssize(probes), bookkeeping_threads(), [&](Index p, int) {
    for (Index d = 0; d < probes[p].size(); ++d) {
      Ladder& ladder = ladders[p][d];
      if (ladder.done()) continue;
      const Index block = probes[p].block(d);
      ladder.add_rung(ladder.takes_side(1) ? changes[p][0][block] : Change(),
                      ladder.takes_side(-1) ? changes[p][1][block] : Change());
    }
  });
  return true;
}

std::vector<Change> Differentiator::sum_per_block(std::span<const double> change, bool real) const {
  std::vector<Change> sums(blocks_.count() + 1);
  const double noise_unit = real ? kRealNoise : 1;
  for (Index j = 0; j < std::ssize(change); ++j) {
    if (change[j] == 0) continue;
    Change& sum = sums[blocks_.block_of_output(j)];
    const double noise = noise_unit * survey_.noise[j];
    sum.sum += change[j];
    sum.sum_of_squares += change[j] * change[j];
    sum.noise_squared += noise * noise;
    ++sum.moved;
  }
  return sums;
}

}  // namespace gradcheck::detail
