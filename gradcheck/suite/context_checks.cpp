// A context's ways into the engine.
#include <algorithm>

#include <gradcheck/engine/judge/resolution.hpp>
#include <gradcheck/engine/plan/gradient_plan.hpp>
#include <gradcheck/engine/plan/quantised.hpp>
#include <gradcheck/engine/plan/relative_check.hpp>
#include <gradcheck/engine/plan/second_order.hpp>
#include <gradcheck/engine/plan/tangents.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/suite/composition.hpp>
#include <gradcheck/suite/context_state.hpp>

namespace gradcheck {

using detail::Judgements;
using detail::result_of;

PropertyResult detail::result_of(const Judgements& judgements) {
  PropertyResult result{.verdict = verdict_of(judgements)};
  for (const Judgement& judgement : judgements) {
    if (judgement.fault) result.faults.push_back(*judgement.fault);
    if (judgement.reason && judgement.verdict == result.verdict && result.reason.empty())
      result.reason = to_string(*judgement.reason);
    if (result.verdict == Verdict::Pass) {
      result.resolution = std::max(result.resolution, judgement.resolution);
      result.coarse_resolution = std::max(result.coarse_resolution, judgement.coarse_resolution);
      result.budget_used = std::max(result.budget_used, judgement.budget_used);
    }
    // Beside a fault, a remark on a right tensor would read like one.
    if (judgement.message.empty() ||
        (result.verdict == Verdict::Fail && judgement.verdict == Verdict::Pass))
      continue;
    if (!result.message.empty()) result.message += "\n";
    result.message += (judgement.label.empty() ? "" : judgement.label + ": ") + judgement.message;
  }
  return result;
}

std::vector<std::optional<double>> CheckContext::true_gradient(
    int input, const std::vector<Index>& positions) {
  for (const Index position : positions) state_->require_position(input, position);
  return state_->experiment.check().true_gradient(input, positions);
}

const PropertyResult& CheckContext::State::consistency() {
  if (!consistency_result) consistency_result = result_of(detail::check_gradients(experiment));
  return *consistency_result;
}

const PropertyResult& CheckContext::check_gradients() { return state_->consistency(); }

PropertyResult CheckContext::check_gradients_at(const std::vector<Tensor>& inputs) {
  State::require_fit("check_gradients_at", inputs, state_->signature.inputs);
  detail::CasePoint moved = state_->experiment.point();
  moved.inputs = inputs;
  detail::Experiment experiment(state_->experiment, moved);
  experiment.run();
  return result_of(experiment.judge_gradients());
}

PropertyResult CheckContext::check_gradients_at(const std::vector<Tensor>& inputs,
                                                const std::vector<Tensor>& upstream,
                                                const std::vector<Tensor>& gradients) {
  State::require_fit("check_gradients_at", inputs, state_->signature.inputs);
  State::require_fit("check_gradients_at", upstream, state_->signature.outputs);
  State::require_fit("check_gradients_at", gradients, state_->signature.gradient_slots());
  const detail::CasePoint moved{state_->signature, state_->instance.random, inputs, upstream};
  return result_of(detail::Experiment(state_->experiment, moved).judge(gradients));
}

PropertyResult CheckContext::check_relative_accuracy(const std::vector<Tensor>& inputs) {
  const detail::Signature& signature = state_->signature;
  const std::optional<detail::PreciseForward> truth = state_->kernels.with_truth_at(inputs).truth();
  if (!truth || !truth->in_real)
    return result_of(Judgements{detail::Judgement::inconclusive(
        detail::Reason::NoTruth, "to difference in Real; give the op a reference")});
  const std::vector<Tensor> gradients = run_at(inputs, upstream()).gradients;
  const GradientCheckConfig& config = state_->config;
  detail::Oracle oracle({detail::Executor(Device::cpu(), config.threads), signature, *truth,
                         this->inputs(), upstream(), state_->instance.random.stream("engine")},
                        config, state_->budget);
  detail::HostPoint point(inputs.size());
  std::ranges::transform(inputs, point.begin(), &Tensor::values);
  Judgements judgements;
  for (const int input : differentiable_inputs()) {
    // Under a constraint, no element has a gradient of its own.
    if (inputs[input].size() == 0 || domain(input).constraint() != Constraint::None) continue;
    const detail::ErrorModel model(gradient_dtype(input), detail::Computation::of(state_->instance),
                                   config);
    judgements.push_back(
        detail::check_relative_accuracy(oracle, input, point, gradients[input], model));
    judgements.back().label = "gradient of " + input_name(input);
  }
  return result_of(judgements);
}

PropertyResult CheckContext::check_outputs() {
  const detail::Signature& signature = state_->signature;
  const std::optional<detail::PreciseForward>& truth = state_->kernels.true_values();
  if (!signature.op.forward(signature.dtype, device()))
    return PropertyResult::skipped("there is no forward kernel");
  const bool is_its_own_truth =
      !truth->in_real && !detail::OpDefinition::of(signature.op).reference_kernel &&
      truth->device == device() && signature.dtype == detail::widest(signature.dtype);
  if (truth->is_coarse() || is_its_own_truth)
    return PropertyResult::skipped("there is no reference");
  if (detail::total_size(signature.outputs) == 0 || !has_gradient_elements())
    return PropertyResult::skipped("the tensors are empty");
  return result_of(detail::check_outputs(state_->experiment));
}

PropertyResult CheckContext::check_composed_gradients(const std::vector<Tensor>& middle,
                                                      const Followers& followers) {
  if (followers.size() != outputs().size())
    throw Error("check_composed_gradients() expects a follower per output");
  const std::vector<Tensor> gradients = backward(middle);
  std::optional<detail::PreciseForward> forward = state_->kernels.truth();
  if (forward) forward = detail::compose(state_->signature, *forward, followers);
  GradientCheckConfig config = state_->config;
  config.budget_scale *= 2;
  const detail::CasePoint point{state_->signature, state_->instance.random,
                                state_->kernels.true_inputs()};
  detail::PointCheck composed(point, forward, Device::cpu(), upstream(), config, state_->budget,
                              detail::coarsest_unit_of(state_->signature.outputs));
  detail::Roundings roundings(state_->kernels, middle, state_->instance.random);
  detail::KernelAnswers answers(state_->kernels, middle, state_->instance.random, true);
  return result_of(composed.check(detail::Gradients(gradients), &roundings, &answers));
}

std::vector<Tensor> CheckContext::draw_tangents(Random random) {
  if (state_->kernels.has_backward()) check_gradients();
  return detail::draw_tangents(state_->instance, state_->experiment.examined().kinks(), random);
}

std::optional<std::vector<Tensor>> CheckContext::draw_tangents_through_ties(Random random) {
  std::vector<Tensor> tangents = draw_tangents(random);
  if (!detail::move_ties(state_->instance, state_->experiment.examined().kinks(),
                         random.stream("ties"), tangents))
    return std::nullopt;
  return tangents;
}

PropertyResult CheckContext::check_tangents(const std::vector<Tensor>& tangents,
                                            const std::vector<Tensor>& output_tangents) {
  return check_directional(tangents, output_tangents, true);
}

PropertyResult CheckContext::check_upstream_gradients(
    const std::vector<Tensor>& cotangents, const std::vector<Tensor>& upstream_gradients) {
  return check_directional(cotangents, upstream_gradients, false);
}

PropertyResult CheckContext::check_directional(const std::vector<Tensor>& tangents,
                                               const std::vector<Tensor>& output_tangents,
                                               bool are_of_jvp) {
  if (!std::ranges::equal(tangents, state_->signature.tangent_slots(), {}, &Tensor::shape,
                          &detail::Slot::shape))
    throw Error("check_tangents() expects tangents of the inputs' shapes");
  State::require_fit("check_tangents", output_tangents, state_->signature.outputs);
  const auto rerun = [&](const detail::KernelPoint& point) {
    return are_of_jvp ? detail::run_jvp(point, tangents)
                      : detail::run_double_backward(point, upstream(), tangents).of_upstream;
  };
  detail::Roundings roundings(state_->kernels, rerun, detail::largest_magnitude(tangents),
                              state_->instance.random);
  return result_of(within_max_resolution(
      detail::judge_tangents(state_->instance, state_->kernels.truth(), tangents, output_tangents,
                             roundings, state_->config, state_->budget),
      state_->config));
}

PropertyResult CheckContext::check_second_gradients(const std::vector<Tensor>& cotangents,
                                                    const std::vector<Tensor>& second_gradients) {
  for (const auto* tensors : {&cotangents, &second_gradients})
    State::require_fit("check_second_gradients", *tensors, state_->signature.gradient_slots());
  return result_of(within_max_resolution(
      detail::judge_second_gradients(state_->instance, state_->kernels, upstream(), cotangents,
                                     second_gradients, state_->config, state_->budget),
      state_->config));
}

PropertyResult CheckContext::compare_gradients(const std::vector<Tensor>& actual,
                                               const std::vector<Tensor>& expected,
                                               const std::vector<int>& inputs,
                                               const std::string& what) {
  for (const auto* tensors : {&actual, &expected})
    State::require_shapes("compare_gradients", *tensors, state_->signature.gradient_slots(),
                          inputs);
  Judgements judgements{{Verdict::Pass}};
  for (const int input : inputs) {
    if (actual[input] == expected[input] && actual[input].non_finite_positions().empty()) continue;
    check_gradients();
    judgements.push_back(
        state_->agreement.of_gradients(input, actual[input], expected[input], what));
  }
  return result_of(judgements);
}

PropertyResult CheckContext::compare_outputs(const std::vector<Tensor>& actual,
                                             const std::vector<Tensor>& expected,
                                             const std::string& what) {
  for (const auto* tensors : {&actual, &expected})
    State::require_fit("compare_outputs", *tensors, state_->signature.outputs);
  Judgements judgements{{Verdict::Pass}};
  for (int k = 0; k < std::ssize(actual); ++k) {
    if (actual[k] != expected[k])
      judgements.push_back(state_->agreement.of_outputs(k, actual[k], expected[k], what));
  }
  return result_of(judgements);
}

PropertyResult CheckContext::compare_modes(const std::vector<Tensor>& tangents,
                                           const std::vector<Tensor>& output_tangents) {
  State::require_fit("compare_modes", tangents, state_->signature.tangent_slots());
  State::require_fit("compare_modes", output_tangents, state_->signature.outputs);
  check_gradients();
  return result_of(Judgements{state_->agreement.of_modes(tangents, output_tangents)});
}

double CheckContext::failing_budget(int input, Index position, double magnitude) {
  state_->require_position(input, position);
  check_gradients();
  return state_->experiment.examined().budget(input, position, magnitude).failing;
}

double CheckContext::passing_budget(int input, Index position, double magnitude) {
  state_->require_position(input, position);
  check_gradients();
  return state_->experiment.examined().budget(input, position, magnitude).passing;
}

}  // namespace gradcheck
