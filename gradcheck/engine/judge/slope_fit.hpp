// The slope of error against truth, over many samples. Private.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <gradcheck/core/shape.hpp>

namespace gradcheck::detail {

/// A right kernel's deviation is taken to be at least this part of its budget.
inline constexpr double kDeviationPerBudget = 1.0 / 8;

/// A weighted sum of elements.
struct Sample {
  Index block;
  double truth;
  double error;
  /// What may shift `error` one way, and is not the kernel's doing.
  double uncertainty;
  double deviation;
  /// What the allowed slope is a fraction of.
  double scale;
  /// The sample's weight in the fit.
  double lever;
};

/// The slope, if it is past `allowed` by `standard_errors`. A `block_count` of 0 says that no two
/// samples share a block.
std::optional<double> significant_slope(const std::vector<Sample>& samples, Index block_count,
                                        double allowed, double standard_errors);

/// 1 + slope, with enough digits to show the slope.
std::string format_factor(double slope);
/// "1.01 times the truth on average, where 1 +- 0.0059 is allowed".
std::string describe_slope(double slope, double allowed);

}  // namespace gradcheck::detail
