// What is known of one true value. Private.
#pragma once

#include <algorithm>
#include <cmath>

#include <gradcheck/core/shape.hpp>

namespace gradcheck::detail {

struct Estimate {
  /// The same estimate, along a direction that is `factor` times as long.
  Estimate scaled(double factor) const {
    return {
        value * factor, error * std::abs(factor), terms * std::abs(factor), term_count, kink, step};
  }
  /// A claim's error, as a multiple of `budget` and this estimate's own error together.
  double budget_used(double claim, double budget) const {
    const double distance = std::abs(claim - value);
    if (!std::isfinite(distance)) return HUGE_VAL;
    return distance == 0 ? 0 : distance / (budget + error);
  }
  /// The differences found a slope, or two at a kink. They do not at a jump or a pole.
  bool is_settled(double typical) const {
    return kink || error == 0 || error < std::max({std::abs(value), terms, typical}) / 4;
  }
  /// The size of the terms, or 0 if they do not stand clear of the error.
  double clear_terms() const {
    // The squares of very small terms underflow.
    const double size = terms > 0 ? terms : std::abs(value);
    return kink || size > 4 * error ? size : 0;
  }

  double value = 0;
  /// A bound on the error of `value`. At a kink, half the gap between the one-sided slopes.
  double error = HUGE_VAL;
  /// The root of the sum of the squares of the terms that `value` is the sum of.
  double terms = 0;
  /// How many outputs moved.
  Index term_count = 0;
  /// The one-sided slopes kept their distance as the step shrank.
  bool kink = false;
  /// The longest step that went into `value`.
  float step = 0;
};

}  // namespace gradcheck::detail
