// Summaries of magnitudes. Each ignores values that are not finite, and is 0 if none is left.
// Private.
#pragma once

#include <span>
#include <vector>

namespace gradcheck::detail {

double root_mean_square(std::span<const double> values);

/// The magnitude that `fraction` of the values do not exceed.
double quantile(std::vector<double> values, double fraction);

double median_of_nonzero(std::span<const double> values);

/// The rms, but at most 16 times the median of the nonzero values, so that a few large values
/// cannot hide all the others.
double typical_magnitude(std::span<const double> values);

}  // namespace gradcheck::detail
