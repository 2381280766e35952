// One pass through an op's kernels. Private.
#pragma once

#include <span>

#include <gradcheck/op/signature.hpp>

namespace gradcheck::detail {

struct KernelRun {
  std::vector<Tensor> outputs;
  /// One per input. Empty for an input that gets no gradient.
  std::vector<Tensor> gradients;
  /// A sentence for each tensor that a kernel wrote outside of.
  std::vector<std::string> stray_writes;
};

/// Runs the forward kernel, then the backward, on copies of the tensors. With no forward kernel,
/// `precise_results` are rounded to stand in for its outputs and saved values.
KernelRun run_kernels(const Signature& signature, Device device, const std::vector<Tensor>& inputs,
                      const std::vector<Tensor>& upstream, std::span<const double> precise_results);

}  // namespace gradcheck::detail
