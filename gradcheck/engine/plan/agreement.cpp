#include <algorithm>
#include <cmath>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/judge/tally.hpp>
#include <gradcheck/engine/plan/agreement.hpp>
#include <gradcheck/engine/statistics.hpp>

namespace gradcheck::detail {
namespace {

Judgement conclusion_of(const Tally& tally, const std::string& what, const std::string& label) {
  Judgement judgement = tally.objection(what).value_or(Judgement{Verdict::Pass});
  judgement.label = label;
  return judgement;
}

// The plainest budget, which takes no further run to know.
bool lie_within_one_budget(Experiment& experiment, int input, const ConstTensorView& actual,
                           const ConstTensorView& expected) {
  const ErrorModel& model = experiment.check().model(input);
  if (model.rule().is_fixed || !are_finite({&expected, 1})) return false;
  const Executor host(Device::cpu(), experiment.config().threads);
  const DeviceArray<double> first = host.read({&actual, 1});
  const DeviceArray<double> second = host.read({&expected, 1});
  return host.reduce(first.size(), pass::FindUnlike{first.data(), second.data(),
                                                    model.scale().typical, model.relative_budget()})
             .count == 0;
}

bool has_infinity(const std::vector<Tensor>& tensors) {
  return std::ranges::any_of(tensors, [](const Tensor& tensor) {
    return std::ranges::any_of(tensor.values(), [](double value) { return std::isinf(value); });
  });
}

}  // namespace

// An element that cancels by chance still carries the rounding of its terms. Random signs upstream
// show how large those are.
const std::vector<double>& Agreement::term_sizes(int input) {
  constexpr Index kDraws = 4;
  if (!term_sizes_.empty()) return term_sizes_[input];
  std::vector<std::vector<double>> sizes;
  for (const Tensor& gradient : experiment_.gradients()) sizes.push_back(gradient.values());
  for (Index draw = 0; draw < kDraws; ++draw) {
    const std::vector<Tensor> gradients = experiment_.kernels().gradients(with_random_signs(
        experiment_.upstream(), experiment_.point().random.stream("agreement").stream(draw)));
    for (std::size_t k = 0; k < sizes.size(); ++k) {
      const auto larger = [](double size, double value) {
        return std::max(std::abs(size), std::isfinite(value) ? std::abs(value) : 0);
      };
      std::ranges::transform(sizes[k], gradients[k].values(), sizes[k].begin(), larger);
    }
  }
  term_sizes_ = std::move(sizes);
  return term_sizes_[input];
}

Judgement Agreement::of_gradients(int input, const Tensor& actual, const Tensor& expected,
                                  const std::string& what) {
  const Slot slot = experiment_.point().signature.gradient_slots()[input];
  if (lie_within_one_budget(experiment_, input, actual, expected)) return {Verdict::Pass};
  PointCheck& check = experiment_.examined();
  const std::vector<double>& terms = term_sizes(input);
  // An f64 kernel may be f32 inside. Its noise then shows in the resolution, and in no budget.
  double noise = 0;
  for (const InputFindings& found : check.findings())
    noise = std::max(noise, slot.dtype == DType::F64 ? found.judgement.resolution.value_or(0) : 0);
  noise = std::min(noise, kPolicy.reordered_f32);

  Tally tally(slot, "gradient");
  for (Index i = 0; i < actual.size(); ++i) {
    const double size = std::max(terms[i], std::abs(expected.at(i)) / 2);
    if (std::isinf(size)) {
      tally.add_undecided(i, Reason::GradientOverflows, size);
      continue;
    }
    const Budget one = check.budget(input, i, size);
    const double passing = std::max(2 * one.passing, noise * size);
    tally.add(i, actual.at(i), {expected.at(i), 0}, {passing, std::max(passing, 2 * one.failing)});
  }
  return conclusion_of(tally, what, "gradient of " + slot.name);
}

Judgement Agreement::of_outputs(int output, const Tensor& actual, const Tensor& expected,
                                const std::string& what) const {
  const Slot& slot = experiment_.point().signature.outputs[output];
  const std::vector<double> values = expected.values();
  const double typical = actual.size() < 2 ? 0 : size_beside_masks(values, quantile(values, 1));
  double unit = 0;
  if (is_float(slot.dtype)) {
    unit = std::max(2 * kPolicy.narrow_budget * float_format(slot.dtype).unit_roundoff,
                    slot.dtype == DType::F64 ? kPolicy.f64_floor : kPolicy.reordered_f32);
  }
  Tally tally(slot, "value");
  for (Index j = 0; j < actual.size(); ++j) {
    const double budget = unit * std::max(typical > 0 ? typical : 1, std::abs(values[j]));
    tally.add_output(j, actual.at(j), values[j], {budget, budget});
  }
  return conclusion_of(tally, what, "value of " + slot.name);
}

Judgement Agreement::of_modes(const std::vector<Tensor>& tangents,
                              const std::vector<Tensor>& output_tangents) const {
  const std::vector<Tensor>& gradients = experiment_.gradients();
  PointCheck& check = experiment_.examined();
  double reverse = 0;
  double budget = 0;
  double relative_budget = 1;
  for (int input = 0; input < std::ssize(tangents); ++input) {
    for (Index i = 0; i < tangents[input].size(); ++i) {
      const double tangent = tangents[input].at(i);
      if (tangent == 0) continue;
      const double gradient = gradients[input].at(i);
      const double own = check.budget(input, i, gradient).failing;
      reverse += gradient * tangent;
      budget = std::hypot(budget, own * tangent);
      relative_budget = std::min(relative_budget, own / std::abs(gradient));
    }
  }
  double forward = 0;
  for (std::size_t k = 0; k < output_tangents.size(); ++k) {
    for (Index j = 0; j < output_tangents[k].size(); ++j) {
      const double upstream = experiment_.upstream()[k].at(j);
      if (upstream == 0) continue;
      const double term = upstream * output_tangents[k].at(j);
      const FloatFormat format = float_format(output_tangents[k].dtype());
      forward += term;
      budget = std::hypot(
          budget, std::max(relative_budget, kPolicy.narrow_budget * format.unit_roundoff) * term,
          format.unit_roundoff * format.smallest_normal * upstream);
    }
  }
  // Whether either should be finite is judged element by element.
  if (has_infinity(output_tangents) && !std::isfinite(forward))
    return Judgement::inconclusive(Reason::GradientOverflows, "an output has a tangent");
  if (has_infinity(gradients) && !std::isfinite(reverse))
    return Judgement::inconclusive(Reason::GradientOverflows, "an input has a gradient");
  if (decide(forward, {reverse, 0}, {2 * budget, 2 * budget}, float_format(DType::F64)).verdict ==
      Verdict::Pass)
    return {Verdict::Pass};
  return {Verdict::Fail,
          fmt::format("the two modes disagree: upstream . tangent is {:.9g} by the JVP kernel, and "
                      "{:.9g} by the backward kernel",
                      forward, reverse)};
}

}  // namespace gradcheck::detail
