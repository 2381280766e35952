// The engine's one use of OpenMP. Private.
#pragma once

#include <functional>

#include <gradcheck/core/shape.hpp>

namespace gradcheck::detail {

/// `requested`, or OpenMP's default if that is 0.
int thread_count(int requested);

/// Calls `body(job, thread)` for each job in [0, jobs). OpenMP inside `body` gets one thread, so
/// that its sums do not depend on `threads`. If jobs throw, the lowest one's exception is rethrown.
void parallel_for(Index jobs, int threads, const std::function<void(Index, int)>& body);

}  // namespace gradcheck::detail
