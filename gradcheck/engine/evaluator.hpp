// Evaluates the forward function at displaced points, in parallel. Private.
#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <vector>

#include <gradcheck/engine/problem.hpp>

namespace gradcheck::detail {

/// Ends a check as `inconclusive`. Says why, and what would let it decide.
class Undecidable : public Error {
 public:
  using Error::Error;
};

/// Counts forward calls.
struct EvaluationBudget {
  /// Throws Undecidable if fewer than `evaluations` are left.
  void spend(Index evaluations);
  Index remaining() const { return limit - used; }

  Index used = 0;
  Index limit = std::numeric_limits<Index>::max();
};

struct Move {
  Index element;
  double distance;
};

class Evaluator {
 public:
  using Point = std::vector<std::vector<double>>;
  /// Appends a job's moves.
  using Displace = std::function<void(Index job, std::vector<Move>& moves)>;
  /// Gets upstream * (displaced output - output), element by element.
  using Collect = std::function<void(Index job, std::span<const double> change)>;

  /// Evaluates in T, double or Real, around `point`. Spends one evaluation on the point itself.
  template <class T>
  static std::unique_ptr<Evaluator> around(Point point, const Problem& problem,
                                           EvaluationBudget& budget, int threads);

  Evaluator() = default;
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;
  virtual ~Evaluator() = default;

  /// The outputs at the point, end to end.
  virtual std::vector<double> outputs() const = 0;

  /// One evaluation per job, with elements of one input moved. Both callbacks may run on any
  /// thread, and for several jobs at once.
  virtual void run(int input, Index jobs, const Displace& displace, const Collect& collect) = 0;
};

}  // namespace gradcheck::detail
