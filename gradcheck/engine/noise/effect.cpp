#include <algorithm>
#include <cmath>

#include <gradcheck/engine/noise/effect.hpp>
#include <gradcheck/engine/statistics.hpp>

namespace gradcheck::detail {

bool may_explain(const std::vector<double>& sizes, const Shape& shape,
                 std::span<const WrongElement> wrong) {
  if (wrong.empty()) return quantile(sizes, 1) > 0;
  return std::ranges::any_of(wrong, [&](const WrongElement& element) {
    return 2 * sizes[shape.position(element.coordinates)] >
           std::abs(element.actual - element.expected);
  });
}

double longest_input_axis(const Signature& signature) {
  Index longest = 1;
  for (const Slot& input : signature.inputs) {
    for (const Index extent : input.shape.extents()) longest = std::max(longest, extent);
  }
  return static_cast<double>(longest);
}

void limit_to_stable_loss(std::vector<double>& errors, const Tensor& result, double scale) {
  const std::vector<double> values = result.values();
  const double least = std::max(scale, typical_magnitude(values));
  for (std::size_t i = 0; i < errors.size(); ++i) {
    errors[i] = std::fmin(errors[i],
                          kPolicy.most_lost_to_f32_values * std::fmax(least, std::abs(values[i])));
  }
}

}  // namespace gradcheck::detail
