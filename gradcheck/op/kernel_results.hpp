// How to run an op's kernels once, and what comes of it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <gradcheck/core/tensor.hpp>
#include <gradcheck/op/promises.hpp>

namespace gradcheck {

struct KernelOptions {
  std::optional<Layout> layout{};
  /// Gives it to one tensor alone: an input, or past those an upstream gradient.
  std::optional<int> layout_only_of{};
  std::optional<InPlace> in_place{};
  /// The inputs whose gradients are not asked for.
  std::vector<int> unwanted{};
  /// What the gradients hold beforehand, one per input. By default NaN, or zeros if the op
  /// accumulates.
  std::vector<Tensor> initial_gradients{};
  /// The outputs and then the saved values that the backward kernel gets, in place of the forward
  /// pass's.
  std::vector<Tensor> stored{};
};

struct KernelResults {
  std::vector<Tensor> outputs;
  std::vector<Tensor> saved;
  /// One per input. Empty for an input that gets no gradient.
  std::vector<Tensor> gradients;
  /// A sentence for each tensor that a kernel wrote outside of.
  std::vector<std::string> stray_writes;
  /// A sentence for each tensor that a kernel should only have read, and changed.
  std::vector<std::string> changed_tensors;
};

/// What a double backward kernel gives.
struct SecondGradients {
  std::vector<Tensor> of_inputs;
  std::vector<Tensor> of_upstream;
};

}  // namespace gradcheck
