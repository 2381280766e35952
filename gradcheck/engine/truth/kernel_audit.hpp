// Compares a device's f64 forward kernel with the true forward function. A kernel that shares a
// mistake with its backward would otherwise pass it. Private.
#pragma once

#include <future>
#include <optional>
#include <vector>

#include <gradcheck/engine/truth/evaluator.hpp>

namespace gradcheck::detail {

class KernelAudit {
 public:
  /// The problem's function is the kernel, and that of `on_host` the true one. `judges_f64` asks
  /// for slopes that agree as well as an f64 gradient must.
  KernelAudit(const Problem& problem, const Problem& on_host, bool judges_f64,
              EvaluationBudget& budget);

  /// Whether the host is at work on it meanwhile, so that it pays to ask for the answer late.
  bool runs_in_background() const { return runs_in_background_; }
  /// An output at which the two differ by more than rounding in double. Call it once.
  std::optional<Index> find_departure();

 private:
  /// Both functions' outputs at one point.
  struct EvaluatorPair {
    DeviceArray<double> of_kernel;
    std::future<DeviceArray<double>> of_truth;
  };

  std::future<DeviceArray<double>> start_on_host(const Problem& on_host,
                                                 const Evaluator::Point& point) const;
  /// Overwrites `actual`.
  pass::Found compare(const DeviceArray<double>& actual, const DeviceArray<double>& expected,
                      double relative) const;

  DeviceArray<double> upstream_;
  bool runs_in_background_;
  std::vector<EvaluatorPair> comparisons_;
  double typical_output_ = 0;
  pass::Found departures_;
};

}  // namespace gradcheck::detail
