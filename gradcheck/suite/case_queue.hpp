// Runs a list of cases, the small ones side by side. Private.
#pragma once

#include <atomic>
#include <future>
#include <span>
#include <thread>
#include <vector>

#include <gradcheck/suite/test_case.hpp>

namespace gradcheck::detail {

/// Whether a case stays on the CPU, and is too small to use several threads.
bool needs_one_thread(const GradientTestCase& test_case);

/// Cases run side by side only if they are too small to use several threads each, stay on the CPU,
/// have only built-in properties, and their op is thread-safe. Any other runs alone, on the thread
/// that calls next().
class CaseQueue {
 public:
  /// The cases must outlive the queue.
  explicit CaseQueue(std::span<const GradientTestCase> cases) : rest_(cases) {}

  /// What the next case's run_on_each_device() gives or throws.
  std::vector<Result> next();

 private:
  void start(std::span<const GradientTestCase> cases, int threads);

  std::span<const GradientTestCase> rest_;
  std::vector<std::packaged_task<std::vector<Result>()>> tasks_;
  std::vector<std::future<std::vector<Result>>> results_;
  std::size_t taken_ = 0;
  std::atomic<std::size_t> started_ = 0;
  /// Last, so that they stop before the tasks are gone.
  std::vector<std::jthread> workers_;
};

/// All the cases' results, in their order.
std::vector<Result> run_cases(std::span<const GradientTestCase> cases);

}  // namespace gradcheck::detail
