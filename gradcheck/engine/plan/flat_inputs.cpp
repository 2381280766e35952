#include <algorithm>
#include <cmath>

#include <gradcheck/engine/plan/flat_inputs.hpp>
#include <gradcheck/engine/statistics.hpp>

namespace gradcheck::detail {
namespace {

constexpr Index kSample = 12;
// A quantiser's scale has a slope in a block's largest value, and some values lie on a jump.
constexpr Index kMostWithSlope = 3;
// Long enough to move a function that is f32 inside, and far shorter than a level.
constexpr double kMove = 0x1p-16;

bool is_flat(const Experiment& experiment, int input) {
  const CaseKernels& kernels = experiment.kernels();
  const std::vector<double> claims = experiment.gradients()[input].values();
  // A smaller one may be what is left of terms that cancel.
  const double least =
      std::max(median_of_nonzero(claims),
               kPolicy.most_lost_to_f32_values * largest_magnitude(experiment.upstream()));
  std::vector<Index> sloped;
  for (Index i = 0; i < std::ssize(claims); ++i) {
    if (claims[i] != 0 && std::abs(claims[i]) >= least) sloped.push_back(i);
  }
  const std::vector<Index> sample = even_sample(std::ssize(sloped), kSample);
  const std::vector<double> x = kernels.true_inputs()[input].values();
  const double typical = root_mean_square(x);
  std::vector<Tensor> moved = kernels.true_inputs();
  moved[input] = moved[input].to(DType::F64);
  Index with_slope = 0;
  for (const Index k : sample) {
    double& value = moved[input].data<double>()[sloped[k]];
    value -= std::copysign(kMove * std::hypot(value, typical > 0 ? typical : 1), value);
    experiment.budget().spend(1);
    with_slope += (*kernels.true_values())(moved) != kernels.true_results() ? 1 : 0;
    value = x[sloped[k]];
    if (with_slope * kSample > kMostWithSlope * std::ssize(sample)) return false;
  }
  return !sample.empty();
}

// The few elements that have a slope may be the worst.
bool may_be_flat(Experiment& experiment, int input) {
  const Judgement& judgement = experiment.check().findings()[input].judgement;
  if (!judgement.fault)
    return judgement.verdict > Verdict::Pass &&
           experiment.check().model(input).rule().truth_is_zero;
  const std::optional<Diagnosis>& diagnosis = judgement.fault->diagnosis;
  return !diagnosis || diagnosis->pattern > Pattern::NarrowerDType ||
         std::ranges::count(judgement.fault->worst, 0.0, &WrongElement::expected) > 0;
}

}  // namespace

std::vector<std::string> flat_inputs(Experiment& experiment, bool among_all) {
  std::vector<std::string> names;
  for (int input = 0; input < std::ssize(experiment.point().inputs); ++input) {
    const InputSlot& slot = experiment.point().signature.inputs[input];
    if (slot.differentiable && (among_all || may_be_flat(experiment, input)) &&
        is_flat(experiment, input))
      names.push_back(slot.name);
  }
  return names;
}

}  // namespace gradcheck::detail
