#include <algorithm>
#include <cmath>
#include <ranges>

#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/engine/truth/differentiator.hpp>
#include <gradcheck/op/guarded_call.hpp>

namespace gradcheck::detail {
namespace {

// Real is some hundred times slower than double. Unasked, it is used on cases of up to this many
// elements, and refines estimates until elements times evaluations reaches the second figure.
constexpr Index kLargestCaseToRefine = Index{1} << 15;
constexpr Index kRealWork = Index{1} << 19;

Estimates estimates_of(const std::vector<Extrapolation>& tables) {
  Estimates estimates(tables.size());
  std::ranges::transform(tables, estimates.begin(), &Extrapolation::estimate);
  return estimates;
}

/// One side of one colour of one probe, which takes one evaluation.
struct Job {
  Index probe;
  Index colour;
  int side;
};

double signed_step(const Extrapolation& table, int side) {
  return table.takes_side(side) ? side * table.step() : 0;
}

std::vector<Job> next_jobs(const Blocks& blocks, const Probes& probes,
                           const std::vector<Extrapolation>& tables) {
  std::vector<Job> jobs;
  for (Index p = 0; p < probes.count(); ++p) {
    for (Index colour = 0; colour < blocks.colour_count(); ++colour) {
      for (const int side : {1, -1}) {
        const auto moves = [&](Index d) {
          return blocks.colour_of(probes[d].block) == colour && signed_step(tables[d], side) != 0;
        };
        if (std::ranges::any_of(std::views::iota(probes.begin(p), probes.end(p)), moves))
          jobs.push_back({p, colour, side});
      }
    }
  }
  return jobs;
}

}  // namespace

Differentiator::Differentiator(Oracle& oracle, int input, const Survey& survey,
                               const Blocks& blocks, bool always_real)
    : oracle_(oracle),
      executor_(oracle.problem().executor),
      input_(input),
      variable_(oracle.problem().inputs[input]),
      survey_(survey),
      blocks_(blocks),
      planner_(variable_, oracle.problem().forward.unit, oracle.config(), survey),
      outputs_are_zero_(quantile(oracle.outputs(), 1) == 0 &&
                        !oracle.problem().forward.is_coarse()),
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

Orientation Differentiator::orientation() const {
  const Stencil stencil = oracle_.config().stencil;
  if (stencil == Stencil::Forward) return {variable_.coordinates, 1};
  return {variable_.coordinates, stencil == Stencil::Backward ? -1.0 : 0.0};
}

bool Differentiator::real_is_usable() {
  if (!real_is_usable_) {
    real_is_usable_ =
        oracle_.has_real_within(kLargestCaseToRefine) && survey_.holds_in_real(oracle_, input_);
  }
  return *real_is_usable_;
}

Estimates Differentiator::measure(const Probes& probes, const Accuracy& accuracy) {
  const bool real = always_real_ || (accuracy.careful && careful_means_real());
  const Extrapolations tables =
      extrapolate(real ? oracle_.in_real() : oracle_.in_double(), probes, accuracy, {.real = real});
  Estimates estimates = estimates_of(tables);
  if (!real) refine_in_real(probes, accuracy, tables, estimates);
  // Outputs that are all zero have no rounding to absorb a long step, whatever noise the survey
  // saw.
  for (Estimate& estimate : estimates) {
    if (outputs_are_zero_ && estimate.term_count == 0 && estimate.step > 0x1p-8) estimate.error = 0;
  }
  if (!accuracy.careful && !oracle_.chooses_steps()) {
    use_configured_stencil(probes, accuracy, estimates);
  }
  return estimates;
}

// A step that is far too long cannot see its own error, so the automatic estimate supplies it.
void Differentiator::use_configured_stencil(const Probes& probes, const Accuracy& accuracy,
                                            Estimates& estimates) {
  const Extrapolations tables =
      extrapolate(always_real_ ? oracle_.in_real() : oracle_.in_double(), probes, accuracy,
                  {.real = always_real_, .as_configured = true});
  for (std::size_t d = 0; d < estimates.size(); ++d) {
    Estimate& estimate = estimates[d];
    if (estimate.kink) continue;
    const double configured = tables[d].estimate().value;
    estimate.error += std::abs(configured - estimate.value);
    estimate.value = configured;
  }
}

Estimates Differentiator::measure_around(const Evaluator::Point& point, const Probes& probes,
                                         const Accuracy& accuracy) {
  const bool real = accuracy.careful && careful_means_real();
  const auto evaluator = (real ? Evaluator::in_real : Evaluator::in_double)(
      point, oracle_.problem(), oracle_.budget());
  return estimates_of(extrapolate(*evaluator, probes, accuracy, {.real = real}));
}

void Differentiator::refine_in_real(const Probes& probes, const Accuracy& accuracy,
                                    const Extrapolations& tables, Estimates& estimates) {
  constexpr Index kEvaluationsPerProbe = 4;
  const Index affordable =
      std::min(real_allowance_, oracle_.budget().remaining() - reserve_) / kEvaluationsPerProbe;
  std::vector<std::vector<Direction>> again;
  std::vector<Index> replaced;
  for (Index p = 0; p < probes.count() && std::ssize(again) < affordable; ++p) {
    std::vector<Direction> probe;
    for (Index d = probes.begin(p); d < probes.end(p); ++d) {
      if (tables[d].is_idle() || tables[d].shortfall() <= 2) continue;
      probe.push_back(probes[d]);
      replaced.push_back(d);
    }
    if (!probe.empty()) again.push_back(std::move(probe));
  }
  if (again.empty() || !real_is_usable()) return;

  const Index used = oracle_.budget().used;
  const Extrapolations refined =
      extrapolate(oracle_.in_real(), probes.with_directions(again), accuracy, {.real = true});
  for (std::size_t d = 0; d < refined.size(); ++d) {
    if (std::isfinite(refined[d].estimate().error)) estimates[replaced[d]] = refined[d].estimate();
  }
  real_allowance_ -= oracle_.budget().used - used;
}

Differentiator::Extrapolations Differentiator::plan(const Probes& probes, const Accuracy& accuracy,
                                                    Method method) {
  const pass::SumSquares squares{survey_.noise.per_output.data()};
  if (noises_.empty() && probes.direction_count() >= blocks_.count())
    noises_ = blocks_.sum_outputs(squares);
  std::vector<pass::Total> own_noises;
  if (noises_.empty())
    own_noises = blocks_.sum_outputs(squares, probes.segments(0, probes.direction_count()));
  const std::vector<pass::Extent> extents =
      probes.sum(pass::MeasureExtent{probes.weights(), variable_.coordinates});
  Extrapolations tables(probes.direction_count(), Extrapolation({}));
  parallel_ranges(std::ssize(tables), executor_.threads(), [&](Index begin, Index end) {
    for (Index d = begin; d < end; ++d) {
      const pass::Total& noises = noises_.empty() ? own_noises[d] : noises_[probes[d].block];
      tables[d] = Extrapolation(planner_.plan(noises, extents[d], accuracy, method));
    }
  });
  return tables;
}

Differentiator::Extrapolations Differentiator::extrapolate(Evaluator& evaluator,
                                                           const Probes& probes,
                                                           const Accuracy& accuracy,
                                                           Method method) {
  Extrapolations tables = plan(probes, accuracy, method);
  // The reserve is kept for suspects, and one whose estimate was cut short must not be blamed.
  while (add_one_row(evaluator, probes, tables, method.real, accuracy.careful ? 0 : reserve_)) {
  }
  return tables;
}

bool Differentiator::add_one_row(Evaluator& evaluator, const Probes& probes, Extrapolations& tables,
                                 bool real, Index reserve) {
  const std::vector<Job> jobs = next_jobs(blocks_, probes, tables);
  if (jobs.empty() || (oracle_.budget().remaining() - std::ssize(jobs) < reserve && reserve > 0 &&
                       std::ranges::none_of(tables, &Extrapolation::needs_row))) {
    return false;
  }

  // Each direction ahead, and then each direction behind.
  const Index count = probes.direction_count();
  std::vector<OutputChange> changes(2 * count);
  const auto step_in = [&](const Job& job, Index d) {
    return blocks_.colour_of(probes[d].block) == job.colour ? signed_step(tables[d], job.side) : 0;
  };
  const auto segments_of = [&](Index job) { return probes.segments(jobs[job].probe); };
  const auto displace = [&](Index job, double* distances) {
    const Segments segments = segments_of(job);
    std::vector<double> steps(segments.count);
    for (Index k = 0; k < segments.count; ++k) steps[k] = step_in(jobs[job], segments.first + k);
    const DeviceArray<double> uploaded = executor_.upload(std::move(steps));
    executor_.for_each(
        segments, pass::StepAlong{probes.weights(), uploaded.data(), segments.first, distances});
  };
  const auto collect = [&](Index job, const DeviceArray<double>& change, Index unexplained) {
    const Segments segments = segments_of(job);
    const std::vector<OutputChange> sums = blocks_.sum_outputs(
        pass::SumChanges{change.data(), survey_.noise.per_output.data(), real ? kRealNoise : 1},
        segments);
    for (Index k = 0; k < segments.count; ++k) {
      if (step_in(jobs[job], segments.first + k) == 0) continue;
      changes[(jobs[job].side > 0 ? 0 : count) + segments.first + k] = sums[k];
      unexplained -= sums[k].moved;
    }
    if (unexplained > 0) throw WrongBlocks{};
  };
  evaluator.run(input_, std::ssize(jobs), displace, collect, segments_of);

  parallel_ranges(count, executor_.threads(), [&](Index begin, Index end) {
    for (Index d = begin; d < end; ++d) {
      if (!tables[d].done()) tables[d].add_row(changes[d], changes[count + d]);
    }
  });
  return true;
}

}  // namespace gradcheck::detail
