#include <algorithm>

#include <omp.h>

#include <gradcheck/core/parallel.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/op/signature.hpp>
#include <gradcheck/suite/case_queue.hpp>

namespace gradcheck::detail {
namespace {

bool is_small(const GradientTestCase& test_case) {
  try {
    const Signature signature(test_case.operation(), test_case.dtype(), test_case.input_shapes(),
                              test_case.attrs());
    return total_size(signature.inputs) + total_size(signature.outputs) <= kRangeLength;
  } catch (const Error&) {
    return false;  // Running it gives the reason.
  }
}

bool stays_on_cpu(const GradientTestCase& test_case) {
  const auto is_in_use = [&](Device device) {
    return !device.is_cpu() && !OpDefinition::of(test_case.operation()).why_unavailable(device);
  };
  if (test_case.device() &&
      std::ranges::count(test_case.properties(), GradientProperty::DeviceConsistency) == 0)
    return !is_in_use(*test_case.device());
  return std::ranges::none_of(test_case.operation().devices(test_case.dtype()), is_in_use);
}

bool may_run_beside_others(const GradientTestCase& test_case) {
  const OpDefinition& op = OpDefinition::of(test_case.operation());
  return op.thread_safe_kernels && !op.serial_reference &&
         std::ranges::all_of(test_case.properties(), &GradientProperty::is_built_in) &&
         needs_one_thread(test_case);
}

}  // namespace

bool needs_one_thread(const GradientTestCase& test_case) {
  return stays_on_cpu(test_case) && is_small(test_case);
}

std::vector<Result> CaseQueue::next() {
  const std::span<const GradientTestCase> cases = rest_;
  rest_ = rest_.subspan(1);
  if (taken_ == results_.size()) {
    workers_.clear();
    const int threads = thread_count(cases.front().config().threads);
    const auto joins = [&](const GradientTestCase& each) {
      return threads > 1 && thread_count(each.config().threads) == threads &&
             may_run_beside_others(each);
    };
    const std::size_t count = std::ranges::find_if_not(cases, joins) - cases.begin();
    if (count < 2) return cases.front().run_on_each_device();
    start(cases.first(count), threads);
  }
  return results_[taken_++].get();
}

// The workers are no OpenMP team. Inside one, a kernel's own team would have a single thread, which
// would hide its races.
void CaseQueue::start(std::span<const GradientTestCase> cases, int threads) {
  tasks_.clear();
  results_.clear();
  started_ = taken_ = 0;
  for (const GradientTestCase& test_case : cases) {
    tasks_.emplace_back([&test_case] { return test_case.run_on_each_device(); });
    results_.push_back(tasks_.back().get_future());
  }
  while (std::ssize(workers_) < std::min<Index>(threads, std::ssize(cases))) {
    workers_.emplace_back([this, kernel_threads = thread_count(0)](const std::stop_token& stop) {
      omp_set_num_threads(kernel_threads);
      keep_to_this_thread();
      for (std::size_t i = started_++; i < tasks_.size() && !stop.stop_requested(); i = started_++)
        tasks_[i]();
    });
  }
}

std::vector<Result> run_cases(std::span<const GradientTestCase> cases) {
  CaseQueue queue(cases);
  std::vector<Result> results;
  for (std::size_t i = 0; i < cases.size(); ++i)
    std::ranges::move(queue.next(), std::back_inserter(results));
  return results;
}

}  // namespace gradcheck::detail
