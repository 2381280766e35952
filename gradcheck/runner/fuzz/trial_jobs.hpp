// What a worker does with a trial. Private.
#pragma once

#include <gradcheck/runner/fuzz/trial.hpp>
#include <gradcheck/runner/workers.hpp>

namespace gradcheck::detail {

enum class Task : char {
  /// Gives the trial's result.
  Replay = 'r',
  /// The same, but `inconclusive` where the drawn values leave the kernel no way to be right.
  Fuzz = 'f',
};

Job job_of(Task task, const Trial& trial);
/// The registry must outlive the handler.
Handler trial_handler(const Registry& registry);
Result result_of(const Reply& reply, const Trial& trial, const Registry& registry);

}  // namespace gradcheck::detail
