// One input's gradient, and what else the engine may ask of the op's kernels. Private.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include <gradcheck/core/tensor.hpp>
#include <gradcheck/engine/noise/error_model.hpp>
#include <gradcheck/engine/truth/blocks.hpp>

namespace gradcheck::detail {

struct Candidate {
  const Tensor& gradient;
  Allowance allowance{};
  /// The op's f64 backward, if it has one, which is not to be trusted. Each draw but 0 gives the
  /// upstream gradient other signs. With `inputs`, it runs at those. Gives nothing if the kernel is
  /// unusable.
  std::function<std::vector<double>(Index draw, const HostPoint& inputs)> in_f64{};
  /// The same kernel's gradient at other values of the input.
  std::function<std::vector<double>(const std::vector<double>& values)> elsewhere{};
  /// What a denser upstream gradient showed. A sparse one hides which outputs an element reaches.
  std::optional<Structure> structure{};
  /// It comes of many kernels, and the effect of rounding the values between them is measured.
  bool is_composite = false;
};

}  // namespace gradcheck::detail
