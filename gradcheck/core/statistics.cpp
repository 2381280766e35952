#include <algorithm>
#include <cmath>
#include <numeric>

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

double bulk_magnitude(std::span<const double> values) {
  constexpr int kWideSpread = 12;  // Octaves between the quartiles.
  constexpr double kNegligibleShare = 0x1p-13;
  constexpr int kLowest = -1074;
  std::vector<double> counts(1024 - kLowest);
  double count = 0;
  for (const double value : values) {
    if (value == 0 || !std::isfinite(value)) continue;
    ++counts[std::ilogb(value) - kLowest];
    ++count;
  }
  const auto octave_at = [](const std::vector<double>& weights, double share) {
    double left = share * std::accumulate(weights.begin(), weights.end(), 0.0);
    return static_cast<int>(
               std::ranges::find_if(weights, [&](double w) { return (left -= w) < 0; }) -
               weights.begin()) +
           kLowest;
  };
  const double bulk = 16 * median_of_nonzero(values);
  if (count == 0 || octave_at(counts, 0.75) - octave_at(counts, 0.25) < kWideSpread) return bulk;
  std::vector<double> sums = counts;
  for (int i = 0; i < std::ssize(sums); ++i) sums[i] = std::ldexp(counts[i] / count, i + kLowest);
  return std::max(bulk, std::ldexp(1.0, octave_at(sums, kNegligibleShare)));
}

double typical_magnitude(std::span<const double> values) {
  return std::min(root_mean_square(values), bulk_magnitude(values));
}

}  // namespace gradcheck::detail
