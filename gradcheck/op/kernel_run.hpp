// Passes through an op's kernels. Private.
#pragma once

#include <span>

#include <gradcheck/op/kernel_results.hpp>
#include <gradcheck/op/perturbation.hpp>
#include <gradcheck/op/signature.hpp>

namespace gradcheck::detail {

/// The point that kernels run at. They get copies of its tensors.
struct KernelPoint {
  const Signature& signature;
  Device device;
  const std::vector<Tensor>& inputs;
  /// With no forward kernel, these are rounded to stand in for its outputs and saved values.
  std::span<const double> precise_results;
  std::optional<Perturbation> perturbation{};
  bool is_rerun = true;
};

/// Runs the forward kernel, then the backward if there is one.
KernelResults run_kernels(const KernelPoint& point, const std::vector<Tensor>& upstream,
                          const KernelOptions& options = {});

/// Gives the outputs' tangents. `tangents` are in the inputs' dtypes.
std::vector<Tensor> run_jvp(const KernelPoint& point, const std::vector<Tensor>& tangents);

/// `cotangents` are in the gradients' dtypes.
SecondGradients run_double_backward(const KernelPoint& point, const std::vector<Tensor>& upstream,
                                    const std::vector<Tensor>& cotangents);

}  // namespace gradcheck::detail
