#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <mutex>

#include <omp.h>

#include <gradcheck/core/cgroup.hpp>
#include <gradcheck/core/parallel.hpp>

namespace gradcheck::detail {
namespace {

bool& works_alone() {
  thread_local bool flag = false;
  return flag;
}

}  // namespace

void keep_to_this_thread() { works_alone() = true; }

int thread_count(int requested) {
  if (requested > 0) return requested;
  static const double most = std::getenv("OMP_NUM_THREADS") != nullptr
                                 ? HUGE_VAL
                                 : std::ceil(CgroupLimits::of_this_process().cores);
  return static_cast<int>(std::min<double>(omp_get_max_threads(), most));
}

void parallel_for(Index jobs, int threads, const std::function<void(Index, int)>& body) {
  std::mutex mutex;
  std::exception_ptr exception;
  std::atomic<Index> first_failure = jobs;
#pragma omp parallel num_threads(threads) if (jobs > 1 && omp_in_parallel() == 0 && !works_alone())
  {
    omp_set_num_threads(1);  // Lasts for this region only.
#pragma omp for schedule(dynamic)
    for (Index job = 0; job < jobs; ++job) {
      if (job > first_failure) continue;
      try {
        body(job, omp_get_thread_num());
      } catch (...) {
        const std::scoped_lock lock(mutex);
        if (job < first_failure) {
          first_failure = job;
          exception = std::current_exception();
        }
      }
    }
  }
  if (exception) std::rethrow_exception(exception);
}

void parallel_ranges(Index size, int threads, const std::function<void(Index, Index)>& body) {
  if (size <= kRangeLength) return body(0, size);
  parallel_for((size - 1) / kRangeLength + 1, threads, [&](Index range, int) {
    body(range * kRangeLength, std::min(size, (range + 1) * kRangeLength));
  });
}

}  // namespace gradcheck::detail
