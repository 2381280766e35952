// What a device provides to run the engine's passes. Private.
//
// A pass is a plain struct that is called for each element: as `(segment, element)`, or if it names
// a Result, as `(segment, element, Result&)`. A Result starts as its default, and has merge().
// Every pointer in a pass points into the memory of the executor that runs it.
#pragma once

#include <variant>
#include <vector>

#include <gradcheck/engine/passes/budget.hpp>
#include <gradcheck/engine/passes/evaluation.hpp>
#include <gradcheck/engine/passes/joint.hpp>
#include <gradcheck/engine/passes/survey.hpp>

namespace gradcheck::detail {

class Executor;
template <class T>
class DeviceArray;

namespace pass {

// A device's code is compiled apart from the engine's, so it has to know every pass.
using AnyMap =
    std::variant<AddToRms, BoundNoise, CompareSlopes, DifferenceJointLine, DifferenceSurveyLine,
                 Displace, Gather, MoveJointly, MeasureDrift, Nudge, PlanSurveyLine,
                 RaiseOutputRounding, RelativeBudgets, Scale, Shift, SizeOutputs, StepAlong,
                 WeighAlike, WeighAtRandom, WeighBySign, Toss, Widen, ZeroNonFinite>;
using AnyReduction =
    std::variant<FindChanges, FindFinerThanF32, FindMovedRange, CountMovedOutside, WeighChanges,
                 FindNonFiniteOutputs, FindNonzero, FindUnlike, MeasureExtent, RateSurveyLines,
                 SumChanges, SumClaim, SumClearChanges, SumGroupBudget, SumMoves, SumOctave,
                 SumSquares, TakeMagnitudes, FindLeastRoom, FindMagnitude, Inspect, PickElements,
                 SumJointClaim, SumJointTruth>;

}  // namespace pass

/// The magnitudes from one power of two up to the next.
struct Octave {
  int exponent;
  Index count;
  double sum;
};

/// No range that it is given is empty.
class PassRunner {
 public:
  PassRunner() = default;
  PassRunner(const PassRunner&) = delete;
  PassRunner& operator=(const PassRunner&) = delete;
  virtual ~PassRunner() = default;

  virtual void for_each(const Segments& segments, const pass::AnyMap& pass) = 0;
  /// Writes one Result per segment to host memory. They are the same from run to run.
  virtual void reduce(const Executor& executor, const Segments& segments,
                      const pass::AnyReduction& pass, void* results) = 0;

  /// See Backend.
  virtual bool are_equal(const void* a, const void* b, std::size_t bytes) = 0;
  /// See Executor.
  virtual double select(const DeviceArray<double>& magnitudes, Index rank) = 0;
  virtual std::vector<Octave> octaves(const DeviceArray<double>& magnitudes, Index finite) = 0;
};

}  // namespace gradcheck::detail
