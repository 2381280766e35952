// An op's kernels at one set of inputs, on one device. Private.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <gradcheck/engine/truth/evaluator.hpp>
#include <gradcheck/op/kernel_run.hpp>

namespace gradcheck::detail {

class CaseKernels {
 public:
  /// The inputs and the budget must outlive this and its copies.
  CaseKernels(Signature signature, Device device, const std::vector<Tensor>& inputs,
              EvaluationBudget& budget);

  CaseKernels on(Device device) const;
  CaseKernels at(std::vector<Tensor> inputs) const;
  /// The same kernels and inputs, whose truth is taken at other values. See truth/choices.hpp.
  CaseKernels with_truth_at(std::vector<Tensor> inputs) const;
  /// The f64 kernels at the truth's values: those of `preferred`, or else the CPU's or this
  /// device's. They widen the tensors that they are given.
  std::optional<CaseKernels> widened(Device preferred = Device::cpu()) const;

  const Signature& signature() const { return signature_; }
  Device device() const { return device_; }
  const std::vector<Tensor>& inputs() const { return *inputs_; }
  const std::vector<Tensor>& true_inputs() const { return *true_inputs_; }
  /// What gives the true slopes: the op's surrogate, or else the same as true_values().
  const std::optional<PreciseForward>& truth() const { return surrogate_ ? surrogate_ : values_; }
  const std::optional<PreciseForward>& true_values() const { return values_; }
  bool has_precise_values() const { return values_ && !values_->is_coarse(); }
  /// The true outputs and saved values, end to end. They take one evaluation, once.
  const std::vector<double>& true_results() const;

  KernelPoint point(const std::optional<Perturbation>& perturbation = std::nullopt) const;
  bool has_backward() const {
    return static_cast<bool>(signature_.op.backward(signature_.dtype, device_));
  }
  KernelResults run(const std::vector<Tensor>& upstream, const KernelOptions& options = {}) const {
    return run_kernels(point(), upstream, options);
  }
  /// An unwatched run, in which stochastic rounding has this seed.
  KernelRun run_with_seed(const std::vector<Tensor>& upstream, std::uint64_t seed) const;
  /// These two do not watch the run. They throw MisshapenGradient if the kernel handed over such
  /// a one.
  KernelRun run_unwatched(const std::vector<Tensor>& upstream,
                          const KernelOptions& options = {}) const;
  std::vector<Tensor> gradients(const std::vector<Tensor>& upstream,
                                const KernelOptions& options = {}) const;

  /// A sentence for each gradient that has not its slot's shape and dtype.
  std::vector<std::string> misshapen(const Views& gradients) const;
  void require_well_shaped(const Views& gradients) const;

 private:
  Signature signature_;
  Device device_;
  std::shared_ptr<const std::vector<Tensor>> inputs_;
  std::shared_ptr<const std::vector<Tensor>> true_inputs_;
  EvaluationBudget* budget_;
  std::optional<PreciseForward> values_;
  std::optional<PreciseForward> surrogate_;
  std::shared_ptr<std::optional<std::vector<double>>> true_results_;
};

std::vector<Tensor> with_random_signs(std::vector<Tensor> tensors, Random random);

}  // namespace gradcheck::detail
