// Compares a device's f64 forward kernel with the true forward function. A kernel that shares a
// mistake with its backward would otherwise pass it. Private.
#pragma once

#include <future>
#include <optional>

#include <gradcheck/engine/evaluator.hpp>

namespace gradcheck::detail {

class KernelAudit {
 public:
  /// The problem's function is the kernel, and `truth` works in host memory. Spends two
  /// evaluations.
  KernelAudit(const Problem& problem, const PreciseForward& truth, EvaluationBudget& budget);

  /// Whether the host is at work on it meanwhile, so that it pays to ask for the answer late.
  bool runs_in_background() const { return runs_in_background_; }
  /// An output at which the two differ by more than rounding in double. Call it once.
  std::optional<Index> find_departure();

 private:
  DeviceArray<double> upstream_;
  DeviceArray<double> kernel_outputs_;
  bool runs_in_background_;
  std::future<DeviceArray<double>> true_results_;
};

}  // namespace gradcheck::detail
