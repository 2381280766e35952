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

/// What the bulk of the nonzero values lies below: 16 times their median. Values that are spread
/// over many orders, as a sharp softmax's are, have no bulk. For them it is at least the level
/// below which they add up to nothing.
double bulk_magnitude(std::span<const double> values);

/// The rms, but at most the bulk's magnitude, so that a few large values cannot hide the others.
double typical_magnitude(std::span<const double> values);

}  // namespace gradcheck::detail
