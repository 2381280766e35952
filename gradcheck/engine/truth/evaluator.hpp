// Evaluates the forward function at displaced points, in parallel. Private.
#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <vector>

#include <gradcheck/engine/evaluation_budget.hpp>
#include <gradcheck/engine/reason.hpp>
#include <gradcheck/engine/truth/problem.hpp>

namespace gradcheck::detail {

/// Unasked, the reference is never called in Real on more inputs and outputs than this.
inline constexpr Index kLargestCaseInReal = Index{1} << 20;

/// Every array that it takes or gives is in the memory of the problem's executor.
class Evaluator {
 public:
  using Point = std::vector<DeviceArray<double>>;
  /// Writes how far a job moves each element of the input, or each element of its segments.
  using Displace = std::function<void(Index job, double* distances)>;
  using SegmentsOf = std::function<Segments(Index job)>;
  /// Gets upstream * (displaced output - output), element by element, and how many of those are not
  /// zero. It may keep the array.
  using Collect = std::function<void(Index job, const DeviceArray<double>& change, Index moved)>;

  /// Each spends one evaluation on the point itself.
  static std::unique_ptr<Evaluator> in_double(const Point& point, const Problem& problem,
                                              EvaluationBudget& budget);
  static std::unique_ptr<Evaluator> in_real(const Point& point, const Problem& problem,
                                            EvaluationBudget& budget);
  /// Spends none, since it takes `outputs` for those at the point. If they are not, only
  /// differences between its changes mean anything.
  static std::unique_ptr<Evaluator> with_outputs(const Point& point, DeviceArray<double> outputs,
                                                 const Problem& problem, EvaluationBudget& budget);

  Evaluator() = default;
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;
  virtual ~Evaluator() = default;

  /// The outputs at the point, end to end.
  virtual DeviceArray<double> outputs() const = 0;

  virtual void release_scratch() = 0;

  /// One evaluation per job, with elements of one input moved. On the host, the callbacks may
  /// run on any thread, and for several jobs at once.
  virtual void run(int input, Index jobs, const Displace& displace, const Collect& collect,
                   const SegmentsOf& segments_of = {}) = 0;
};

/// The outputs at some points, an evaluation each. `point_of` may be called on several threads.
std::vector<DeviceArray<double>> outputs_at_points(
    Index count, const std::function<Evaluator::Point(Index)>& point_of, const Problem& problem,
    EvaluationBudget& budget);

/// The inputs, with each differentiable element moved by one to two times `distance` of its reach.
Evaluator::Point nearby_point(const Problem& problem, double distance, Index draw);

}  // namespace gradcheck::detail
