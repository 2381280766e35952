#include <algorithm>
#include <cmath>

#include <gradcheck/core/statistics.hpp>

namespace gradcheck::detail {

double root_mean_square(std::span<const double> values) {
  double largest = 0;
  for (const double value : values) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  if (largest == 0) return 0;
  double sum = 0;
  double count = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    sum += (value / largest) * (value / largest);
    ++count;
  }
  return largest * std::sqrt(sum / count);
}

double quantile(std::vector<double> values, double fraction) {
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  if (values.empty()) return 0;
  for (double& value : values) value = std::abs(value);
  const auto rank = std::lround(fraction * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), values.begin() + rank, values.end());
  return values[rank];
}

double median_of_nonzero(std::span<const double> values) {
  std::vector<double> nonzero(values.begin(), values.end());
  std::erase(nonzero, 0.0);
  return quantile(std::move(nonzero), 0.5);
}

double typical_magnitude(std::span<const double> values) {
  return std::min(root_mean_square(values), 16 * median_of_nonzero(values));
}

}  // namespace gradcheck::detail
