#include <algorithm>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/plan/exact_values.hpp>
#include <gradcheck/engine/plan/mean_over_seeds.hpp>
#include <gradcheck/engine/plan/seeded_runs.hpp>
#include <gradcheck/op/definition.hpp>

namespace gradcheck::detail {
namespace {

/// How a gradient answers to the seed.
enum class Answer : std::uint8_t {
  Varies,
  /// Others vary. It may be computed from values that are rounded to nearest.
  Stays,
  NoneVaries,
};

// A kernel may round some operands to nearest, or clip them, and no mean takes that away. So of
// quantised operands only one at a time lies between the levels.
std::vector<CasePoint> points_to_average(const Experiment& first) {
  CasePoint given = first.point();
  given.upstream = first.upstream();
  return OpDefinition::of(given.signature.op).quantised ? between_levels(given)
                                                        : std::vector{given};
}

Computation computation_of_mean(const CasePoint& point, DType dtype, Answer answer) {
  const OpDefinition& op = OpDefinition::of(point.signature.op);
  Computation computation = Computation::of(point);
  computation.is_mean = answer != Answer::Stays;
  if (op.quantised == Quantised::Intermediates) return computation;
  if (!op.quantised) {
    // Truncation loses 0.7 roundings on average.
    const double unit = std::max(float_format(dtype).unit_roundoff, computation.unit);
    if (answer == Answer::NoneVaries && unit > kF32Unit) computation.bias = unit / 4;
    return computation;
  }
  const Levels& levels = Levels::of(point.signature.op);
  if (answer == Answer::Varies) {
    computation.unit /= std::sqrt(kPolicy.stochastic_seeds) / 2;
    computation.bias = levels.least_bias();
  }
  return computation;
}

}  // namespace

Judgements check_mean_over_seeds(Experiment& first) {
  const Signature& signature = first.point().signature;
  const OpDefinition& op = OpDefinition::of(signature.op);
  // Less than this is the rounding of the result, and not of a quantised value.
  const double least_spread = op.quantised ? Levels::of(signature.op).unit / 16 : 0;
  const std::vector<CasePoint> points = points_to_average(first);
  std::vector<MeanOverSeeds> means;
  double largest_spread = 0;
  for (const CasePoint& point : points) {
    means.emplace_back(first.kernels().at(point.inputs), point.upstream,
                       point.random.stream("seeds"));
    largest_spread = std::max(largest_spread, std::ranges::max(means.back().spreads));
  }

  const std::string seeds = count_of(kPolicy.stochastic_seeds, "seed");
  const std::string same = "the seeds, which change no gradient, as when a kernel truncates";
  Judgements open;
  for (std::size_t k = 0; k < points.size(); ++k) {
    const CasePoint& point = points[k];
    Experiment experiment(first, point);
    for (int input = 0; input < std::ssize(signature.inputs); ++input) {
      const InputSlot& slot = signature.inputs[input];
      if (!slot.differentiable) continue;
      const Answer answer = largest_spread == 0                      ? Answer::NoneVaries
                            : means[k].spreads[input] > least_spread ? Answer::Varies
                                                                     : Answer::Stays;
      experiment.check().set_model(
          input, {slot.gradient_dtype, computation_of_mean(point, slot.gradient_dtype, answer),
                  first.config(), slot.shape.size()});
    }
    Roundings roundings(experiment.kernels(), point.upstream, point.random);
    KernelAnswers answers(experiment.kernels(), point.upstream, point.random);
    // Quantised values answer to any move with a whole level.
    const Judgements judgements = experiment.check().check(
        Gradients(means[k].gradients), op.quantised || largest_spread == 0 ? nullptr : &roundings,
        &answers);
    if (has_fault(judgements))
      return explained(judgements, Reason::MeanOverSeeds, largest_spread > 0 ? seeds : same);
    // The single run has settled the resolution.
    std::ranges::copy_if(judgements, std::back_inserter(open), [](const Judgement& judgement) {
      return judgement.verdict > Verdict::Pass && !judgement.resolution;
    });
  }
  if (!open.empty()) return explained(open, Reason::MeanOverSeeds, seeds);
  if (largest_spread == 0) return {Judgement::inconclusive(Reason::SameForEachSeed)};
  return {{Verdict::Pass, "the mean over " + seeds + " shows no bias"}};
}

}  // namespace gradcheck::detail
