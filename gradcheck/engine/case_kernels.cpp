#include <algorithm>

#include <gradcheck/core/elements.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/case_kernels.hpp>
#include <gradcheck/engine/misshapen_gradient.hpp>
#include <gradcheck/op/guarded_call.hpp>

namespace gradcheck::detail {

CaseKernels::CaseKernels(Signature signature, Device device, const std::vector<Tensor>& inputs,
                         EvaluationBudget& budget)
    : signature_(std::move(signature)),
      device_(device),
      inputs_(std::shared_ptr<void>(), &inputs),
      true_inputs_(inputs_),
      budget_(&budget),
      values_(PreciseForward::of(signature_, device)),
      surrogate_(PreciseForward::of_surrogate(signature_, device, inputs)),
      true_results_(std::make_shared<std::optional<std::vector<double>>>()) {}

CaseKernels CaseKernels::on(Device device) const {
  CaseKernels other = *this;
  other.device_ = device;
  return other;
}

CaseKernels CaseKernels::at(std::vector<Tensor> inputs) const {
  CaseKernels other = with_truth_at(std::move(inputs));
  other.inputs_ = other.true_inputs_;
  return other;
}

CaseKernels CaseKernels::with_truth_at(std::vector<Tensor> inputs) const {
  CaseKernels other = *this;
  other.true_inputs_ = std::make_shared<const std::vector<Tensor>>(std::move(inputs));
  other.surrogate_ = PreciseForward::of_surrogate(signature_, device_, *other.true_inputs_);
  other.true_results_ = std::make_shared<std::optional<std::vector<double>>>();
  return other;
}

std::optional<CaseKernels> CaseKernels::widened(Device preferred) const {
  for (const Device device : {preferred, Device::cpu(), device_}) {
    if (!signature_.op.backward(widest(signature_.dtype), device)) continue;
    CaseKernels wide = on(device);
    wide.inputs_ = true_inputs_;
    wide.signature_ = signature_.widened();

    return wide;
  }
  return std::nullopt;
}

const std::vector<double>& CaseKernels::true_results() const {
  if (!*true_results_) {
    if (!values_) {
      throw OpFailure(fmt::format("the op has neither a {}reference nor a forward kernel",
                                  signature_.has_complex_tensor() ? "complex " : ""));
    }
    budget_->spend(1);
    *true_results_ = (*values_)(true_inputs());
  }
  return **true_results_;
}

KernelPoint CaseKernels::point(const std::optional<Perturbation>& perturbation) const {
  budget_->require_time();
  if (signature_.op.forward(signature_.dtype, device_))
    return {signature_, device_, inputs(), {}, perturbation};
  return {signature_, device_, inputs(), true_results()};
}

KernelRun CaseKernels::run_with_seed(const std::vector<Tensor>& upstream,
                                     std::uint64_t seed) const {
  KernelPoint seeded = point();
  seeded.seed = seed;
  KernelRun run(seeded, upstream, KernelRun::Watch::Off);
  require_well_shaped(run.gradients());
  return run;
}

KernelRun CaseKernels::run_unwatched(const std::vector<Tensor>& upstream,
                                     const KernelOptions& options) const {
  KernelRun run(point(), upstream, KernelRun::Watch::Off, options);
  require_well_shaped(run.gradients());
  return run;
}

std::vector<Tensor> CaseKernels::gradients(const std::vector<Tensor>& upstream,
                                           const KernelOptions& options) const {
  return run_unwatched(upstream, options).take_gradients();
}

std::vector<std::string> CaseKernels::misshapen(const Views& gradients) const {
  std::vector<std::string> sentences;
  const std::vector<Slot> slots = signature_.gradient_slots();
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    const ConstTensorView& gradient = gradients[i];
    if (signature_.inputs[i].differentiable &&
        (gradient.shape() != slots[i].shape || gradient.dtype() != slots[i].dtype)) {
      sentences.push_back(fmt::format("gradient of {}: expected {}{}, got {}{}", slots[i].name,
                                      to_string(slots[i].dtype), to_string(slots[i].shape),
                                      to_string(gradient.dtype()), to_string(gradient.shape())));
    }
  }
  return sentences;
}

void CaseKernels::require_well_shaped(const Views& gradients) const {
  if (const auto sentences = misshapen(gradients); !sentences.empty())
    throw MisshapenGradient(sentences.front());
}

std::vector<Tensor> with_random_signs(std::vector<Tensor> tensors, Random random) {
  for (Index k = 0; k < std::ssize(tensors); ++k) {
    const Random signs = random.stream(k);
    const std::vector<double> values = tensors[k].values();
    tensors[k] = tabulate(tensors[k].dtype(), tensors[k].shape(),
                          [&](Index i) { return signs.sign(i) * values[i]; });
  }
  return tensors;
}

}  // namespace gradcheck::detail
