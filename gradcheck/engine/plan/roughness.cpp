#include <algorithm>
#include <array>
#include <cmath>

#include <gradcheck/core/elements.hpp>
#include <gradcheck/engine/plan/exact_values.hpp>
#include <gradcheck/engine/plan/roughness.hpp>
#include <gradcheck/engine/statistics.hpp>

namespace gradcheck::detail {
namespace {

// With each operand and upstream gradient moved by this share of itself, up or down.
std::vector<Tensor> gradients_nearby(const Experiment& experiment, const CaseKernels& kernels,
                                     double move) {
  const CasePoint& point = experiment.point();
  const auto moved = [&](const Tensor& tensor, const Domain& domain, Random random) {
    const std::vector<double> values = tensor.values();
    return tabulate(tensor.dtype(), tensor.shape(), [&](Index i) {
      const double value = round_to(tensor.dtype(), values[i] * (1 + move * random.sign(i)));
      return std::isfinite(value) && domain.has_inside(value) ? value : values[i];
    });
  };
  std::vector<Tensor> inputs = point.inputs;
  std::vector<Tensor> upstream = experiment.upstream();
  for (const int input : operands_of(point))
    inputs[input] = moved(inputs[input], point.signature.inputs[input].domain,
                          point.random.stream("moved inputs").stream(input));
  for (Tensor& tensor : upstream) {
    if (is_float(tensor.dtype()))
      tensor = moved(tensor, Domain::normal(), point.random.stream("moved upstream"));
  }
  return kernels.at(std::move(inputs)).gradients(upstream);
}

// Noise puts many elements over their budgets, or a single one barely.
bool may_be_noise(const InputFindings& found) {
  const std::optional<Fault>& fault = found.judgement.fault;
  return fault && (fault->count != 1 || fault->worst.front().budget_used < 2);
}

}  // namespace

bool is_rough(Experiment& first) {
  constexpr double kMove = 0x1p-5;
  if (std::ranges::none_of(first.check().findings(), may_be_noise)) return false;
  const CasePoint& point = first.point();
  const std::array sides{gradients_nearby(first, first.kernels(), kMove),
                         gradients_nearby(first, first.kernels(), -kMove)};
  const double least = std::max(2 * working_unit_of(point.signature.inputs), kBF16Unit);
  for (std::size_t k = 0; k < point.inputs.size(); ++k) {
    if (!may_be_noise(first.check().findings()[k])) continue;
    const std::vector<double> middle = first.gradients()[k].values();
    std::vector<double> bends = sides[0][k].values();
    const std::vector<double> behind = sides[1][k].values();
    for (std::size_t i = 0; i < bends.size(); ++i) bends[i] += behind[i] - 2 * middle[i];
    if (quantile(bends, 0.5) > least * root_mean_square(middle)) return true;
  }
  return false;
}

Judgements allowing_for_kinks(Experiment& experiment, Judgements judgements) {
  // In roundings. Without a kink the rms change is up to about 1.
  constexpr double kTouchy = 1.5;
  // Of the effect, as an rms and at its largest.
  constexpr double kFarBeyond = 3;
  const Computation computation = Computation::of(experiment.point());
  if (!has_fault(judgements) || !computation.is_quantised) return judgements;
  // A fault may make the kernel's own gradients touchy too.
  const CaseKernels kernels = experiment.kernels().widened().value_or(experiment.kernels());
  const std::vector<Tensor> here = kernels.gradients(experiment.upstream());
  const std::vector<Tensor> nearby = gradients_nearby(experiment, kernels, computation.unit / 2);
  const std::vector<InputSlot>& inputs = experiment.point().signature.inputs;
  for (Judgement& judgement : judgements) {
    if (!judgement.fault) continue;
    const auto input =
        std::ranges::find(inputs, judgement.fault->tensor, &Slot::name) - inputs.begin();
    if (input == std::ssize(inputs)) continue;
    const std::vector<double> unmoved = here[input].values();
    std::vector<double> changes = nearby[input].values();
    std::ranges::transform(changes, unmoved, changes.begin(), std::minus());
    const double effect = root_mean_square(changes);
    const double largest = quantile(changes, 1);
    std::vector<double> errors = experiment.gradients()[input].values();
    std::ranges::transform(errors, unmoved, errors.begin(), std::minus());
    const auto is_near = [&](const WrongElement& element) {
      return std::abs(element.actual - element.expected) < kFarBeyond * largest;
    };
    if (effect > kTouchy * computation.unit * root_mean_square(unmoved) &&
        root_mean_square(errors) < kFarBeyond * effect &&
        std::ranges::all_of(judgement.fault->worst, is_near)) {
      const std::string label = judgement.label;
      judgement = Judgement::inconclusive(Reason::RoundingCrossesKink);
      judgement.label = label;
    }
  }
  return judgements;
}

}  // namespace gradcheck::detail
