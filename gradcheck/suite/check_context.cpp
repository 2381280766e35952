// What a context holds, and its runs of the kernels. Its verdicts are in context_checks.cpp.
#include <algorithm>
#include <cmath>

#include <gradcheck/core/text.hpp>
#include <gradcheck/device/buffer.hpp>
#include <gradcheck/suite/context_state.hpp>

namespace gradcheck {
namespace {

GradientCheckConfig with_known_loss(const GradientTestCase& test_case) {
  GradientCheckConfig config = test_case.config();
  config.budget_scale *=
      test_case.operation().known_loss(test_case.dtype()).value_or(KnownLoss()).factor;
  return config;
}

}  // namespace

CheckContext::State::State(const GradientTestCase& test_case, const detail::Instance& instance,
                           Device device)
    : test_case(test_case),
      instance(instance),
      signature(instance.signature),
      config(with_known_loss(test_case)),
      experiment(instance, device, config, budget),
      kernels(experiment.kernels()) {
  budget.limit = config.max_evaluations.value_or(budget.limit);
  budget.time_limit = config.time_limit;
}

const detail::InputSlot& CheckContext::State::input(int index) const {
  if (index < 0 || index >= std::ssize(signature.inputs))
    detail::throw_bad_tensor("input", index, signature.inputs.size());
  return signature.inputs[index];
}

void CheckContext::State::require_position(int index, Index position) const {
  const Shape& shape = input(index).shape;
  if (position < 0 || position >= shape.size()) detail::throw_bad_position(position, shape);
}

CheckContext::CheckContext(const GradientTestCase& test_case, const detail::Instance& instance,
                           Device device)
    : state_(std::make_unique<State>(test_case, instance, device)) {}

CheckContext::~CheckContext() = default;

std::string CheckContext::run_kernels() { return state_->experiment.run(false); }
Index CheckContext::evaluations() const { return state_->budget.used; }
std::optional<Device> CheckContext::probe_device() const {
  return state_->experiment.probe_device();
}

const GradientTestCase& CheckContext::test_case() const { return state_->test_case; }
Device CheckContext::device() const { return state_->kernels.device(); }
Random CheckContext::random() const { return state_->instance.random.stream("properties"); }
const std::string& CheckContext::input_name(int input) const { return state_->input(input).name; }
const Domain& CheckContext::domain(int input) const { return state_->input(input).domain; }
const std::string& CheckContext::output_name(int output) const {
  return state_->signature.outputs.at(output).name;
}
bool CheckContext::input_is_complex(int input) const { return state_->input(input).is_complex; }
bool CheckContext::output_is_complex(int output) const {
  return state_->signature.outputs.at(output).is_complex;
}
const KernelResults& CheckContext::results() const {
  return state_->experiment.first_run().on_host();
}
DType CheckContext::gradient_dtype(int input) const { return state_->input(input).gradient_dtype; }
const std::vector<Tensor>& CheckContext::inputs() const { return state_->instance.inputs; }
const std::vector<Tensor>& CheckContext::upstream() const { return state_->experiment.upstream(); }
const std::vector<Tensor>& CheckContext::outputs() const {
  return state_->experiment.first_run().on_host().outputs;
}

std::vector<int> CheckContext::differentiable_inputs() const {
  std::vector<int> indices;
  for (int i = 0; i < std::ssize(inputs()); ++i) {
    if (state_->input(i).differentiable) indices.push_back(i);
  }
  return indices;
}

bool CheckContext::has_gradient_elements() const {
  return std::ranges::any_of(differentiable_inputs(),
                             [&](int i) { return inputs()[i].size() > 0; });
}

const std::vector<Tensor>& CheckContext::gradients() const {
  return state_->experiment.gradients();
}

std::vector<std::string> CheckContext::shape_faults() const {
  return state_->kernels.misshapen(state_->experiment.first_run().gradients());
}

const std::vector<std::string>& CheckContext::stray_writes() const {
  return state_->experiment.first_run().stray_writes();
}

const std::vector<std::string>& CheckContext::changed_tensors() const {
  return state_->experiment.first_run().changed_tensors();
}

bool CheckContext::has_finite_results() const {
  state_->experiment.require_gradients();
  const detail::KernelRun& run = state_->experiment.first_run();
  return detail::are_finite(run.outputs()) && detail::are_finite(run.gradients());
}

bool CheckContext::is_unwritten(int input, Index position) const {
  state_->require_position(input, position);
  if (!state_->input(input).differentiable || !detail::is_poison(gradients()[input], position))
    return false;
  // In 8 bits, a right kernel's own NaN may have the same bits, as where e4m3 overflows.
  if (size_of(gradients()[input].dtype()) > 1) return true;
  std::vector<Tensor>& over_zeros = state_->gradients_over_zeros;
  if (over_zeros.empty()) {
    KernelOptions options;
    for (const Tensor& gradient : gradients())
      options.initial_gradients.emplace_back(gradient.dtype(), gradient.shape());
    over_zeros = state_->kernels.run(upstream(), options).gradients;
  }
  return !detail::is_poison(over_zeros[input], position);
}

std::vector<Tensor> CheckContext::backward(const std::vector<Tensor>& upstream) {
  State::require_fit("backward", upstream, state_->signature.outputs);
  state_->experiment.require_gradients();
  return state_->kernels.gradients(upstream);
}

KernelResults CheckContext::run(const KernelOptions& options) {
  return run_at(inputs(), upstream(), options);
}

KernelResults CheckContext::run_at(const std::vector<Tensor>& inputs,
                                   const std::vector<Tensor>& upstream,
                                   const KernelOptions& options) {
  const detail::Signature& signature = state_->signature;
  State::require_fit("run_at", inputs, signature.inputs);
  State::require_fit("run_at", upstream, signature.outputs);
  if (!options.initial_gradients.empty())
    State::require_fit("run", options.initial_gradients, signature.gradient_slots());
  if (!options.stored.empty()) {
    std::vector<detail::Slot> slots = signature.outputs;
    slots.insert(slots.end(), signature.saved.begin(), signature.saved.end());
    State::require_fit("run", options.stored, slots);
  }
  state_->experiment.require_gradients();
  KernelResults results =
      (&inputs == &this->inputs() ? state_->kernels : state_->kernels.at(inputs))
          .run(upstream, options);
  state_->kernels.require_well_shaped(detail::views_of(results.gradients));
  return results;
}

std::vector<Tensor> CheckContext::jvp(const std::vector<Tensor>& tangents) {
  State::require_fit("jvp", tangents, state_->signature.tangent_slots());
  if (!test_case().operation().jvp(test_case().dtype(), device()))
    throw Error("there is no JVP kernel");
  return detail::run_jvp(state_->kernels.point(), tangents);
}

SecondGradients CheckContext::double_backward(const std::vector<Tensor>& cotangents) {
  State::require_fit("double_backward", cotangents, state_->signature.gradient_slots());
  if (!test_case().operation().double_backward(test_case().dtype(), device()))
    throw Error("there is no double backward kernel");
  SecondGradients second =
      detail::run_double_backward(state_->kernels.point(), upstream(), cotangents);
  state_->kernels.require_well_shaped(detail::views_of(second.of_inputs));
  return second;
}

std::vector<Tensor> CheckContext::gradients_on(Device other) {
  if (!test_case().operation().backward(test_case().dtype(), other)) {
    detail::throw_error("there is no {} backward kernel on {}", to_string(test_case().dtype()),
                        to_string(other));
  }
  return state_->kernels.on(other).gradients(upstream());
}

Tensor CheckContext::backward_of(const Op& other, const Tensor& input, const Tensor& upstream) {
  const GradientTestCase test_case = GradientTestCase(other, input.dtype(), {input.shape()})
                                         .with_input(0, input)
                                         .with_upstream(upstream);
  const Device on = other.backward(input.dtype(), device()) ? device() : Device::cpu();
  if (!other.backward(input.dtype(), on)) {
    detail::throw_error("{} has no {} backward kernel on {}", other.name(),
                        to_string(input.dtype()), to_string(device()));
  }
  const detail::Instance instance = detail::Instance::of(test_case);
  CheckContext context(test_case, instance, on);
  context.run_kernels();
  return context.gradients().front();
}

Tensor CheckContext::draw_input(int input, Random random) const {
  return state_->instance.draw_input(input, random);
}

std::optional<std::vector<Tensor>> CheckContext::true_outputs(const std::vector<Tensor>& inputs) {
  if (!std::ranges::equal(inputs, this->inputs(), {}, &Tensor::shape, &Tensor::shape)) {
    throw Error("true_outputs() expects tensors of the shapes of inputs()");
  }
  const std::optional<detail::PreciseForward>& truth = state_->kernels.true_values();
  if (!truth || truth->is_coarse()) return std::nullopt;
  state_->budget.spend(1);
  const std::vector<double> results = (*truth)(inputs);
  std::vector<Tensor> outputs;
  auto next = results.begin();
  for (const detail::Slot& slot : state_->instance.signature.outputs) {
    outputs.emplace_back(DType::F64, slot.shape, std::vector(next, next + slot.shape.size()));
    next += slot.shape.size();
  }
  return outputs;
}

}  // namespace gradcheck
