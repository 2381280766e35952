// A context's ways into the engine.
#include <algorithm>
#include <cmath>

#include <gradcheck/engine/relative_check.hpp>
#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/op/guarded_call.hpp>
#include <gradcheck/suite/composition.hpp>
#include <gradcheck/suite/context_state.hpp>
#include <gradcheck/suite/loss_scale.hpp>
#include <gradcheck/suite/other_upstreams.hpp>
#include <gradcheck/suite/second_order.hpp>
#include <gradcheck/suite/tangents.hpp>

namespace gradcheck {

using detail::Allowances;
using detail::Consistency;
using detail::GradientSource;

std::vector<std::optional<double>> CheckContext::true_gradient(
    int input, const std::vector<Index>& positions) {
  for (const Index position : positions) state_->require_position(input, position);
  return state_->engine().true_gradient(input, positions);
}

PropertyResult CheckContext::State::allowing_for_intermediates(
    const std::vector<Tensor>& upstream, const detail::AllowingJudge& judge) const {
  const auto run = [&](const auto& shake) {
    return detail::run_kernels(kernels.point(shake), upstream).gradients;
  };
  return detail::judge_allowing_for_intermediates(signature.op, signature.gradient_slots(), run,
                                                  judge, instance.random);
}

PropertyResult CheckContext::State::judge_gradients(Consistency& engine,
                                                    const std::vector<Tensor>& gradients,
                                                    const GradientSource& source) const {
  return allowing_for_intermediates(source.upstream, [&](const Allowances& allowances) {
    return engine.check(gradients, source, allowances);
  });
}

std::optional<PropertyResult> CheckContext::State::pass_by_loss_scaling() {
  const int exponent = detail::loss_scale_exponent(run.gradients);
  if (exponent == 0) return std::nullopt;
  const std::vector<Tensor> larger = detail::times_power_of_two(upstream(), exponent);
  if (!std::ranges::all_of(larger, &std::vector<Index>::empty, &Tensor::non_finite_positions))
    return std::nullopt;
  const std::vector<Tensor> gradients = kernels.gradients(larger);
  Consistency scaled(instance, kernels.truth(), engine().probe_device().value_or(Device::cpu()),
                     larger, test_case.config(), budget);
  PropertyResult result = judge_gradients(scaled, gradients, {kernels, larger});
  if (result.verdict != Verdict::Pass) return std::nullopt;
  // A quarter of the budget is one subnormal step. Rounding can hide half a step more.
  for (int input = 0; input < std::ssize(gradients); ++input) {
    const double typical =
        std::ldexp(detail::typical_magnitude(gradients[input].values()), -exponent);
    if (typical > 0) {
      result.resolution = std::max<double>(
          result.resolution.value_or(0), engine().budget(input, 0, 0).conclusive * 3 / 8 / typical);
    }
    for (Index i = 0; i < gradients[input].size(); ++i) {
      const double expected = std::ldexp(gradients[input].at(i), -exponent);
      if (!(std::abs(run.gradients[input].at(i) - expected) <=
            engine().budget(input, i, expected).conclusive / 4))
        return std::nullopt;
    }
  }
  if (result.resolution > 1) return std::nullopt;
  result.message =
      "most of the gradient underflows, so it was judged with the upstream gradient times " +
      std::to_string(1 << exponent) + ", and compared with that";
  return result;
}

void CheckContext::look_with_other_upstreams(PropertyResult& result) {
  const std::optional<detail::PreciseForward>& truth = state_->kernels.truth();
  if (!truth || truth->is_coarse() || state_->budget.remaining() == 0) return;
  try {
    if (result.verdict == Verdict::Fail) return detail::name_ignored_upstream(*this, result);
    if (state_->instance.upstream_is_given || result.verdict == Verdict::Skipped) return;
    result = detail::fail_with_aligned_upstream(
                 *this, result, state_->engine().block_sizes(),
                 [&]() -> auto& { return state_->kernels.true_results(); })
                 .value_or(result);
  } catch (const detail::Undecidable&) {
    return;  // The evaluations have run out, and the first verdict stands.
  } catch (const detail::OpFailure&) {
    return;  // The op may refuse a moved input.
  }
}

const PropertyResult& CheckContext::check_gradients() {
  if (state_->consistency_result) return *state_->consistency_result;
  PropertyResult result =
      state_->judge_gradients(state_->engine(), gradients(), {state_->kernels, upstream()});
  if (result.verdict == Verdict::Inconclusive && state_->instance.upstream_is_given)
    result = state_->pass_by_loss_scaling().value_or(result);
  if (!state_->instance.is_redrawn) look_with_other_upstreams(result);
  constexpr Index kLargestToRedraw = Index{1} << 12;
  if (result.verdict == Verdict::Pass && state_->instance.may_be_redrawn() &&
      !test_case().config().max_evaluations &&
      detail::total_size(state_->signature.inputs) <= kLargestToRedraw) {
    const auto redraw = [&](Index draw) {
      const auto other =
          detail::Instance::redrawn(test_case(), random().stream("redraws").bits(draw));
      CheckContext context(test_case(), other, device());
      try {
        context.run_kernels();
        if (!context.state_->output_overflows) context.check_gradients();
      } catch (const detail::OpFailure&) {
        return detail::Leans(inputs().size());  // The op may refuse a moved input.
      }
      state_->budget.spend(context.evaluations());
      return context.state_->engine().leans();
    };
    std::vector<detail::Leans> drawn;
    const auto remembered = [&](Index draw) {
      if (draw == std::ssize(drawn)) drawn.push_back(redraw(draw));
      return drawn[draw];
    };
    const PropertyResult over_draws =
        state_->allowing_for_intermediates(upstream(), [&](const Allowances& allowances) {
          return PropertyResult::from_faults(detail::find_bias_over_draws(
              state_->signature, state_->engine().leans(), allowances, remembered));
        });
    if (over_draws.verdict == Verdict::Fail) result = over_draws;
  }
  return state_->consistency_result.emplace(std::move(result));
}

PropertyResult CheckContext::check_gradients_at(const std::vector<Tensor>& inputs) {
  State::require_fit("check_gradients_at", inputs, state_->signature.inputs);
  detail::Instance moved = state_->instance;
  moved.inputs = inputs;
  moved.is_redrawn = true;
  CheckContext context(test_case(), moved, device());
  context.state_->budget.limit = state_->budget.remaining();
  context.run_kernels();
  PropertyResult result = context.check_gradients();
  state_->budget.spend(context.evaluations());
  return result;
}

PropertyResult CheckContext::check_gradients_at(const std::vector<Tensor>& inputs,
                                                const std::vector<Tensor>& upstream,
                                                const std::vector<Tensor>& gradients) {
  State::require_fit("check_gradients_at", inputs, state_->signature.inputs);
  State::require_fit("check_gradients_at", upstream, state_->signature.outputs);
  State::require_fit("check_gradients_at", gradients, state_->signature.gradient_slots());
  const detail::Instance moved{state_->signature, state_->instance.random, inputs, upstream};
  State state(test_case(), moved, device());
  state.budget.limit = state_->budget.remaining();
  PropertyResult result =
      state.judge_gradients(state.engine(), gradients, {state.kernels, upstream});
  state_->budget.spend(state.budget.used);
  return result;
}

PropertyResult CheckContext::check_relative_accuracy(const std::vector<Tensor>& inputs) {
  const detail::Signature& signature = state_->signature;
  const std::optional<detail::PreciseForward>& truth = state_->kernels.truth();
  if (!truth || !truth->in_real)
    return PropertyResult::inconclusive("it needs Real; give the op a reference");
  const std::vector<Tensor> gradients = run_at(inputs, upstream()).gradients;
  const GradientCheckConfig& config = test_case().config();
  detail::Oracle oracle({detail::Executor(Device::cpu(), config.threads), signature, *truth,
                         this->inputs(), upstream(), state_->instance.random.stream("engine")},
                        config, state_->budget);
  detail::HostPoint point(inputs.size());
  std::ranges::transform(inputs, point.begin(), &Tensor::values);
  PropertyResult result = PropertyResult::skipped("");
  for (const int input : differentiable_inputs()) {
    // Under a constraint, no element has a gradient of its own.
    if (inputs[input].size() == 0 || domain(input).constraint() != Constraint::None) continue;
    const detail::ErrorModel model(gradient_dtype(input), detail::arithmetic_unit(signature.op),
                                   config);
    detail::merge(result, "gradient of " + input_name(input),
                  detail::check_relative_accuracy(oracle, input, point, gradients[input], model));
  }
  return result;
}

PropertyResult CheckContext::check_outputs() {
  const detail::Signature& signature = state_->signature;
  const std::optional<detail::PreciseForward>& truth = state_->kernels.truth();
  if (!signature.op.forward(signature.dtype, device()))
    return PropertyResult::skipped("there is no forward kernel");
  const bool is_its_own_truth =
      !truth->in_real && !detail::OpDefinition::of(signature.op).reference_kernel &&
      truth->device == device() && signature.dtype == detail::widest(signature.dtype);
  if (truth->is_coarse() || is_its_own_truth)
    return PropertyResult::skipped("there is no reference");
  if (detail::total_size(signature.outputs) == 0 || !has_gradient_elements())
    return PropertyResult::skipped("the tensors are empty");
  return detail::judge_allowing_for_intermediates(
      signature.op, signature.outputs,
      [&](const auto& shake) {
        return detail::run_kernels(state_->kernels.point(shake), upstream()).outputs;
      },
      [&](const Allowances& allowances) {
        return state_->engine().check_outputs(outputs(), allowances);
      },
      state_->instance.random);
}

PropertyResult CheckContext::check_composed_gradients(const std::vector<Tensor>& middle,
                                                      const Followers& followers) {
  if (followers.size() != outputs().size())
    throw Error("check_composed_gradients() expects a follower per output");
  const std::vector<Tensor> gradients = backward(middle);
  std::optional<detail::PreciseForward> forward = state_->kernels.truth();
  if (forward) forward = detail::compose(state_->signature, *forward, followers);
  GradientCheckConfig config = test_case().config();
  config.budget_scale *= 2;
  Consistency composed(state_->instance, forward, Device::cpu(), upstream(), config, state_->budget,
                       detail::coarsest_unit_of(state_->signature.outputs));
  return state_->judge_gradients(composed, gradients, {state_->kernels, middle, true});
}

std::vector<Tensor> CheckContext::draw_tangents(Random random) {
  if (state_->kernels.has_backward()) check_gradients();
  return detail::draw_tangents(state_->instance, state_->engine().kinks(), random);
}

std::optional<std::vector<Tensor>> CheckContext::draw_tangents_through_ties(Random random) {
  std::vector<Tensor> tangents = draw_tangents(random);
  if (!detail::move_ties(state_->instance, state_->engine().kinks(), random.stream("ties"),
                         tangents))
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
  const auto run = [&](const std::optional<detail::Shake>& shake) {
    const detail::KernelPoint point = state_->kernels.point(shake);
    return are_of_jvp ? detail::run_jvp(point, tangents)
                      : detail::run_double_backward(point, upstream(), tangents).of_upstream;
  };
  const auto judge = [&](const Allowances& allowances) {
    return detail::judge_tangents(state_->instance, state_->kernels.truth(), tangents,
                                  output_tangents, allowances, test_case().config(),
                                  state_->budget);
  };
  return detail::judge_allowing_for_intermediates(state_->signature.op, state_->signature.outputs,
                                                  run, judge, state_->instance.random);
}

PropertyResult CheckContext::check_second_gradients(const std::vector<Tensor>& cotangents,
                                                    const std::vector<Tensor>& second_gradients) {
  for (const auto* tensors : {&cotangents, &second_gradients})
    State::require_fit("check_second_gradients", *tensors, state_->signature.gradient_slots());
  return detail::judge_second_gradients(state_->instance, state_->kernels, upstream(), cotangents,
                                        second_gradients, test_case().config(), state_->budget);
}

double CheckContext::failing_budget(int input, Index position, double magnitude) {
  state_->require_position(input, position);
  check_gradients();
  return state_->engine().budget(input, position, magnitude).full;
}

double CheckContext::passing_budget(int input, Index position, double magnitude) {
  state_->require_position(input, position);
  check_gradients();
  return state_->engine().budget(input, position, magnitude).conclusive;
}

}  // namespace gradcheck
