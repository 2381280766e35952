// Where in a tensor the errors lie, and how large they are.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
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
  /// With nothing measured. The grid is coarse enough for `sample_size` elements to fill most of
  /// it.
  explicit ErrorMap(Shape shape, Index sample_size = std::numeric_limits<Index>::max());

  void add(Index position, double budget_used);
  /// Counts every element that was not added as within budget.
  void pass_the_rest();
  bool empty() const { return cells.empty(); }

  Shape shape;
  Index columns = 0;
  /// In row-major order, the highest level in each cell.
  std::vector<std::int8_t> cells;
  /// Likewise, the most budgets that a finite error used, or 0 if none was over budget.
  std::vector<double> peaks;
  /// By level, how many elements were measured.
  std::vector<Index> histogram;
};

/// Some right and some wrong elements, for plots.
struct Scatter {
  struct Point {
    double input;
    double truth;
    double error;
    bool is_wrong;
  };

  /// What each point's `input` is a value of.
  std::string input_name;
  std::vector<Point> points;
};

}  // namespace gradcheck::detail
