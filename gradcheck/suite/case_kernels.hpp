// An op's kernels at one set of inputs, on one device. Private.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <gradcheck/engine/evaluator.hpp>
#include <gradcheck/op/kernel_run.hpp>

namespace gradcheck::detail {

class CaseKernels {
 public:
  /// The inputs and the budget must outlive this and its copies.
  CaseKernels(Signature signature, Device device, const std::vector<Tensor>& inputs,
              EvaluationBudget& budget);

  CaseKernels on(Device device) const;
  CaseKernels at(std::vector<Tensor> inputs) const;
  /// The f64 kernels at the same values: the CPU's, or else this device's.
  std::optional<CaseKernels> widened() const;

  const Signature& signature() const { return signature_; }
  Device device() const { return device_; }
  const std::vector<Tensor>& inputs() const { return *inputs_; }
  const std::optional<PreciseForward>& truth() const { return truth_; }
  /// The true outputs and saved values, end to end. They take one evaluation, once.
  const std::vector<double>& true_results() const;

  KernelPoint point(const std::optional<Shake>& shake = std::nullopt) const;
  bool has_backward() const {
    return static_cast<bool>(signature_.op.backward(signature_.dtype, device_));
  }
  KernelResults run(const std::vector<Tensor>& upstream, const KernelOptions& options = {}) const {
    return run_kernels(point(), upstream, options);
  }
  /// Throws MisshapenGradient if the kernel handed over such a one.
  std::vector<Tensor> gradients(const std::vector<Tensor>& upstream,
                                const KernelOptions& options = {}) const;

  /// A sentence for each gradient that has not its slot's shape and dtype.
  std::vector<std::string> misshapen(const std::vector<Tensor>& gradients) const;
  void require_well_shaped(const std::vector<Tensor>& gradients) const;

 private:
  Signature signature_;
  Device device_;
  std::shared_ptr<const std::vector<Tensor>> inputs_;
  EvaluationBudget* budget_;
  std::optional<PreciseForward> truth_;
  std::shared_ptr<std::optional<std::vector<double>>> true_results_;
};

/// The floating-point tensors in f64, and the others as they are.
std::vector<Tensor> widened(const std::vector<Tensor>& tensors);

}  // namespace gradcheck::detail
