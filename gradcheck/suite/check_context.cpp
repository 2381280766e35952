#include <algorithm>
#include <cmath>

#include <gradcheck/core/text.hpp>
#include <gradcheck/device/buffer.hpp>
#include <gradcheck/op/guarded_call.hpp>
#include <gradcheck/op/kernel_run.hpp>
#include <gradcheck/suite/consistency.hpp>
#include <gradcheck/suite/footprint.hpp>
#include <gradcheck/suite/loss_scale.hpp>
#include <gradcheck/suite/misshapen_gradient.hpp>

namespace gradcheck {

using detail::InputSlot;
using detail::Signature;

namespace {

std::vector<std::string> misshapen(const Signature& signature,
                                   const std::vector<Tensor>& gradients) {
  std::vector<std::string> sentences;
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    const InputSlot& input = signature.inputs[i];
    const Tensor& gradient = gradients[i];
    if (input.differentiable &&
        (gradient.shape() != input.shape || gradient.dtype() != input.gradient_dtype)) {
      sentences.push_back(fmt::format("gradient of {}: expected {}{}, got {}{}", input.name,
                                      to_string(input.gradient_dtype), to_string(input.shape),
                                      to_string(gradient.dtype()), to_string(gradient.shape())));
    }
  }
  return sentences;
}

void require_well_shaped(const Signature& signature, const std::vector<Tensor>& gradients) {
  if (const auto sentences = misshapen(signature, gradients); !sentences.empty()) {
    throw detail::MisshapenGradient(sentences.front());
  }
}

}  // namespace

struct CheckContext::State {
  KernelResults run_kernels(Device on, const std::vector<Tensor>& with_upstream) {
    const Signature& signature = instance.signature;
    if (!signature.op.forward(signature.dtype, on) && !stand_in) {
      if (!precise_forward)
        throw detail::OpFailure("the op has neither a reference nor a forward kernel");
      budget.spend(1);
      stand_in = (*precise_forward)(instance.inputs);
    }
    return detail::run_kernels(
        {signature, on, instance.inputs,
         stand_in ? std::span<const double>(*stand_in) : std::span<const double>()},
        with_upstream);
  }

  std::vector<Tensor> well_shaped_gradients(Device on, const std::vector<Tensor>& with_upstream) {
    std::vector<Tensor> gradients = run_kernels(on, with_upstream).gradients;
    require_well_shaped(instance.signature, gradients);
    return gradients;
  }

  detail::Consistency& engine() {
    if (!consistency) {
      const GradientCheckConfig& config = test_case.config();
      consistency.emplace(instance, precise_forward,
                          detail::first_probe_device(instance.signature, config, device),
                          upstream(), config, budget);
    }
    return *consistency;
  }

  const std::vector<Tensor>& upstream() const {
    return scaled_upstream ? *scaled_upstream : instance.upstream;
  }

  const InputSlot& input(int index) const {
    const std::vector<InputSlot>& inputs = instance.signature.inputs;
    if (index < 0 || index >= std::ssize(inputs))
      detail::throw_bad_tensor("input", index, inputs.size());
    return inputs[index];
  }

  void require_position(int index, Index position) const {
    const Shape& shape = input(index).shape;
    if (position < 0 || position >= shape.size()) detail::throw_bad_position(position, shape);
  }

  const GradientTestCase& test_case;
  const detail::Instance& instance;
  Device device;
  std::optional<detail::PreciseForward> precise_forward;
  std::optional<std::vector<Tensor>> scaled_upstream{};
  detail::EvaluationBudget budget{};
  std::optional<std::vector<double>> stand_in{};
  KernelResults run{};
  bool output_overflows = false;
  std::optional<detail::Consistency> consistency{};
  std::optional<PropertyResult> consistency_result{};
};

CheckContext::CheckContext(const GradientTestCase& test_case, const detail::Instance& instance,
                           Device device)
    : state_(new State{test_case, instance, device,
                       detail::PreciseForward::of(instance.signature, device)}) {
  state_->budget.limit = test_case.config().max_evaluations.value_or(state_->budget.limit);
}

CheckContext::~CheckContext() = default;

std::string CheckContext::run_kernels() {
  state_->run = state_->run_kernels(device(), upstream());
  const int exponent =
      state_->instance.upstream_is_given ? 0 : detail::loss_scale_exponent(state_->run.gradients);
  if (exponent > 0) {
    for (Tensor& tensor : state_->scaled_upstream.emplace(state_->instance.upstream)) {
      std::vector<double> values = tensor.values();
      for (double& value : values) value = std::ldexp(value, exponent);
      tensor = Tensor(tensor.dtype(), tensor.shape(), values);
    }
    state_->run = state_->run_kernels(device(), upstream());
  }
  state_->output_overflows = overflow_spoils_gradients();
  return exponent > 0 ? fmt::format("upstream gradient times {}", 1 << exponent) : "";
}

// A kernel that computes from an infinite output, as exp's does, is not to blame for the result.
bool CheckContext::overflow_spoils_gradients() {
  const auto is_finite = [](const Tensor& tensor) { return tensor.non_finite_positions().empty(); };
  if (std::ranges::all_of(state_->run.gradients, is_finite) ||
      std::ranges::all_of(outputs(), is_finite))
    return false;
  const std::optional<std::vector<Tensor>> truth = true_outputs(inputs());
  for (std::size_t k = 0; truth && k < truth->size(); ++k) {
    for (Index i = 0; i < outputs()[k].size(); ++i) {
      if (std::isinf(outputs()[k].at(i)) &&
          std::isinf(round_to(outputs()[k].dtype(), (*truth)[k].at(i))))
        return true;
    }
  }
  return false;
}

Index CheckContext::evaluations() const { return state_->budget.used; }
std::optional<Device> CheckContext::probe_device() const {
  return state_->consistency ? state_->consistency->probe_device() : std::nullopt;
}

const GradientTestCase& CheckContext::test_case() const { return state_->test_case; }
Device CheckContext::device() const { return state_->device; }
Random CheckContext::random() const { return state_->instance.random.stream("properties"); }
const std::string& CheckContext::input_name(int input) const { return state_->input(input).name; }
DType CheckContext::gradient_dtype(int input) const { return state_->input(input).gradient_dtype; }
const std::vector<Tensor>& CheckContext::inputs() const { return state_->instance.inputs; }
const std::vector<Tensor>& CheckContext::upstream() const { return state_->upstream(); }
const std::vector<Tensor>& CheckContext::outputs() const { return state_->run.outputs; }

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
  require_well_shaped(state_->instance.signature, state_->run.gradients);
  if (state_->output_overflows) {
    throw detail::Undecidable(
        "a true output is infinite in its dtype, and so the gradient is not finite; use smaller "
        "inputs");
  }
  return state_->run.gradients;
}

std::vector<std::string> CheckContext::shape_faults() const {
  std::vector<std::string> sentences = misshapen(state_->instance.signature, state_->run.gradients);
  sentences.insert(sentences.end(), state_->run.stray_writes.begin(),
                   state_->run.stray_writes.end());
  return sentences;
}

bool CheckContext::is_unwritten(int input, Index position) const {
  state_->require_position(input, position);
  return state_->input(input).differentiable && detail::is_poison(gradients()[input], position);
}

std::vector<Tensor> CheckContext::backward(const std::vector<Tensor>& upstream) {
  const auto is_like = [](const Tensor& a, const Tensor& b) {
    return a.dtype() == b.dtype() && a.shape() == b.shape();
  };
  if (!std::ranges::equal(upstream, state_->upstream(), is_like)) {
    throw Error("backward() expects tensors of the shapes and dtypes of upstream()");
  }
  gradients();  // Ends here if an output overflowed.
  return state_->well_shaped_gradients(device(), upstream);
}

std::vector<Tensor> CheckContext::gradients_on(Device other) {
  if (!test_case().operation().backward(test_case().dtype(), other)) {
    detail::throw_error("there is no {} backward kernel on {}", to_string(test_case().dtype()),
                        to_string(other));
  }
  return state_->well_shaped_gradients(other, upstream());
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
  if (!state_->precise_forward) return std::nullopt;
  state_->budget.spend(1);
  const std::vector<double> results = (*state_->precise_forward)(inputs);
  std::vector<Tensor> outputs;
  auto next = results.begin();
  for (const detail::Slot& slot : state_->instance.signature.outputs) {
    outputs.emplace_back(DType::F64, slot.shape, std::vector(next, next + slot.shape.size()));
    next += slot.shape.size();
  }
  return outputs;
}

std::vector<std::optional<double>> CheckContext::true_gradient(
    int input, const std::vector<Index>& positions) {
  for (const Index position : positions) state_->require_position(input, position);
  return state_->engine().true_gradient(input, positions);
}

const PropertyResult& CheckContext::check_gradients() {
  if (!state_->consistency_result) state_->consistency_result = state_->engine().check(gradients());
  return *state_->consistency_result;
}

PropertyResult CheckContext::check_composed_gradients(const std::vector<Tensor>& gradients,
                                                      const Followers& followers) {
  const detail::Instance& instance = state_->instance;
  if (gradients.size() != inputs().size() || followers.size() != outputs().size()) {
    throw Error(
        "check_composed_gradients() expects a gradient per input and a follower per output");
  }
  require_well_shaped(instance.signature, gradients);
  std::optional<detail::PreciseForward> forward = state_->precise_forward;
  if (forward) forward = detail::compose(instance.signature, *forward, followers);
  GradientCheckConfig config = test_case().config();
  config.budget_scale *= 2;
  double middle_unit = 0;
  for (const Tensor& output : outputs()) {
    if (is_float(output.dtype()))
      middle_unit = std::max(middle_unit, float_format(output.dtype()).unit_roundoff);
  }
  return detail::Consistency(instance, forward, Device::cpu(), upstream(), config, state_->budget,
                             middle_unit)
      .check(gradients);
}

double CheckContext::error_budget(int input, Index position, double magnitude) {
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
