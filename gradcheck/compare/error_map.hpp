// Where in a tensor the errors lie, and how large they are.
#pragma once

#include <cstdint>
#include <vector>

#include <gradcheck/core/shape.hpp>

namespace gradcheck::detail {

/// The tensor is seen as a matrix whose rows run along its last axis, and cut into a grid of cells.
/// An error has a level: 0 within budget, k from 2^(k-1) to 2^k budgets, kHuge for any more, and
/// kUnbounded for a NaN, or where no error is allowed.
struct ErrorMap {
  static constexpr int kUnmeasured = -1;
  static constexpr int kHuge = 11;
  static constexpr int kUnbounded = 12;

  ErrorMap() = default;
  /// With nothing measured.
  explicit ErrorMap(Shape shape);

  void add(Index position, double budget_used);
  /// Counts every element that was not added as within budget.
  void pass_the_rest();
  bool empty() const { return cells.empty(); }

  Shape shape;
  Index columns = 0;
  /// In row-major order, the highest level in each cell.
  std::vector<std::int8_t> cells;
  /// By level, how many elements were measured.
  std::vector<Index> histogram;
};

}  // namespace gradcheck::detail
