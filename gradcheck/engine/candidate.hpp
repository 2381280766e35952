// One input's gradient, and what else the engine may ask of the op's kernels. Private.
#pragma once

#include <functional>
#include <vector>

#include <gradcheck/core/tensor.hpp>

namespace gradcheck::detail {

/// Errors that one tensor's budgets must cover.
struct Allowance {
  /// Per element, or empty.
  std::vector<double> errors{};
  /// A relative error that all elements share.
  double slope = 0;
};

/// Per tensor, or empty.
using Allowances = std::vector<Allowance>;

struct Candidate {
  const Tensor& gradient;
  Allowance allowance{};
  /// The op's f64 backward, if it has one, which is not to be trusted. Each draw but 0 gives the
  /// upstream gradient other signs. Gives nothing if the kernel is unusable.
  std::function<std::vector<double>(Index draw)> in_f64{};
  /// The same kernel's gradient at other values of the input.
  std::function<std::vector<double>(const std::vector<double>& values)> elsewhere{};
};

}  // namespace gradcheck::detail
