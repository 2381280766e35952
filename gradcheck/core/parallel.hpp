// Loops over OpenMP's threads. Private.
#pragma once

#include <functional>

#include <gradcheck/core/shape.hpp>

namespace gradcheck::detail {

/// This many elements of light work are worth a thread.
inline constexpr Index kRangeLength = Index{1} << 15;

/// `requested`, or if that is 0 OpenMP's default, within the control group's quota of CPU time.
int thread_count(int requested);

/// Calls `body(job, thread)` for each job in [0, jobs). OpenMP inside `body` gets one thread, so
/// that its sums do not depend on `threads`. If jobs throw, the lowest one's exception is rethrown.
/// Inside a team of threads, it starts no other.
void parallel_for(Index jobs, int threads, const std::function<void(Index, int)>& body);

/// From now on, parallel_for starts no team on the calling thread, which is one of several at work.
void keep_to_this_thread();

/// Calls `body(begin, end)` on ranges of kRangeLength that cover [0, size).
void parallel_ranges(Index size, int threads, const std::function<void(Index, Index)>& body);

}  // namespace gradcheck::detail
