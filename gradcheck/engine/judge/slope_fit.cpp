#include <algorithm>
#include <cmath>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/judge/slope_fit.hpp>

namespace gradcheck::detail {

std::optional<double> significant_slope(const std::vector<Sample>& samples, Index block_count,
                                        double allowed, double standard_errors) {
  double largest = 0;
  for (const Sample& s : samples) largest = std::max(largest, std::abs(s.lever * s.truth));
  if (largest == 0) return std::nullopt;
  double total = 0;
  double error = 0;
  double excused = 0;
  double concentration = 0;
  for (const Sample& s : samples) {
    total += s.lever * s.truth;
    error += s.lever * s.error;
    excused += std::abs(s.lever) * (s.uncertainty + allowed * s.scale);
    concentration += (s.lever * s.truth / largest) * (s.lever * s.truth / largest);
  }
  const double slope = error / total;

  // Three variances: as scattered, as scattered by block, whose elements share rounding errors
  // such as a normaliser's, and as modelled, which a few samples that agree by chance need.
  const auto square = [&](double value) { return (value / total) * (value / total); };
  double scattered = 0;
  double modelled = 0;
  std::vector<double> per_block(block_count);
  for (const Sample& s : samples) {
    const double score = s.lever * (s.error - slope * s.truth);
    scattered += square(score);
    modelled += square(s.lever * s.deviation);
    if (block_count > 0) per_block[s.block] += score;
  }
  double by_block = 0;
  for (const double score : per_block) by_block += square(score);
  // With one sample, two modelled errors come to the element's whole budget. With many, the
  // scatter can be trusted.
  const double few_samples = 0.3 + 3.7 * concentration * square(largest);
  const double standard_error =
      std::max(std::sqrt(std::max(scattered, by_block)), few_samples * std::sqrt(modelled));

  const double margin = standard_errors * standard_error + excused / std::abs(total);
  return std::abs(slope) > margin ? std::optional(slope) : std::nullopt;
}

std::string format_factor(double slope) {
  const int digits = std::clamp(3 - static_cast<int>(std::log10(std::abs(slope))), 3, 17);
  return fmt::format("{:.{}g}", 1 + slope, digits);
}

std::string describe_slope(double slope, double allowed) {
  return fmt::format("{} times the truth on average, where 1 +- {:.2g} is allowed",
                     format_factor(slope), allowed);
}

}  // namespace gradcheck::detail
