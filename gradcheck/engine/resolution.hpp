// The smallest error in one element that a screening would have caught. Private.
#pragma once

#include <algorithm>

#include <gradcheck/engine/screening.hpp>

namespace gradcheck::detail {

/// Each limit is relative to a typical element, or to 40% of an element that is larger.
struct Resolution {
  Resolution(const Subject& subject, const Screening& screening);

  double value() const { return std::max({budget + differences, groups, excused}); }

  /// From the error budget.
  double budget = 0;
  /// From the errors of the finite differences.
  double differences = 0;
  /// From the residuals that a fault must outweigh to be descended to. More groups lower it.
  double groups = 0;
  /// From the largest error that was measured and let pass.
  double excused = 0;
  /// No limit: that error, less the error of its difference, as a share of its budget.
  double budget_used = 0;
};

}  // namespace gradcheck::detail
