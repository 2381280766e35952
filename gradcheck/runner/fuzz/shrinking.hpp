// Makes a failing case as small and plain as it can be. Private.
#pragma once

#include <gradcheck/runner/fuzz/symptom.hpp>
#include <gradcheck/runner/workers.hpp>

namespace gradcheck::detail {

struct Shrunk {
  /// With its values as patterns.
  Failure failure;
  /// The same with its tensors, which are made plainer if they are few, and the result of that.
  Trial saved;
  Result result;
};

/// Keeps the failure's first symptom. Its effort is counted in cases, so the outcome is the same on
/// any machine. After an interrupt or the deadline it gives the smallest so far.
Shrunk shrink(Failure failure, const CaseDrawer& drawer, const Registry& registry, Workers& workers,
              Clock::time_point deadline);

}  // namespace gradcheck::detail
