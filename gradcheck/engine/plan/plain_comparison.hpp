// Compares a gradient with a truth that is known throughout, where both lie. Private.
#pragma once

#include <gradcheck/engine/subject.hpp>

namespace gradcheck::detail {

struct PlainComparison {
  struct Outcome {
    /// The largest share of its budget that an element uses. Nothing unless the gradient is right
    /// with no allowance at all: in each element, on average, and in each row and column.
    std::optional<double> budget_used{};
    /// If not: what is off may be what is left of larger terms.
    bool may_need_terms = false;
  };

  Outcome outcome() const;

  const Shape& shape;
  /// Both are finite.
  DeviceArray<double> kernel;
  DeviceArray<double> truth;
  double truth_error;
  /// Per element, or empty: the size of the terms that it sums.
  DeviceArray<double> terms{};
  /// It knows only the size of a typical element.
  const ErrorModel& model;
  bool is_sparse;
  /// Then it must not even lean far enough for that. See redraws.hpp.
  bool may_be_redrawn;
  Random random;
};

}  // namespace gradcheck::detail
