// A worker's side of the pool. Private.
#pragma once

#include <gradcheck/runner/workers.hpp>

namespace gradcheck::detail {

/// The first thing that a worker does: from now on it ends with the command, however that ends.
void become_worker();

/// Answers requests until the command has no more, or an answer calls for a new worker.
void serve(const Handler& handler);

}  // namespace gradcheck::detail
