// What a case may spend on forward calls, and on time. Private.
#pragma once

#include <chrono>
#include <limits>
#include <optional>

#include <gradcheck/core/shape.hpp>
#include <gradcheck/engine/reason.hpp>

namespace gradcheck::detail {

/// Ends a property as `inconclusive`. It is no Undecidable, since no step may go on without what
/// it was cut off from measuring.
class OutOfTime : public Error {
 public:
  using Error::Error;
};

struct EvaluationBudget {
  /// Throws Undecidable if fewer than `evaluations` are left.
  void spend(Index evaluations);
  Index remaining() const { return limit - used; }
  /// Throws OutOfTime past the limit.
  void require_time() const;

  Index used = 0;
  Index limit = std::numeric_limits<Index>::max();
  /// In seconds from the start.
  std::optional<double> time_limit{};
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
};

}  // namespace gradcheck::detail
