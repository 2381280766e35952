#include <algorithm>
#include <cmath>

#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/suite/loss_scale.hpp>

namespace gradcheck::detail {

int loss_scale_exponent(const std::vector<Tensor>& gradients) {
  constexpr int kMost = 10;
  constexpr double kLargestResult = 256;
  bool underflows = false;
  double largest = 0;
  for (const Tensor& gradient : gradients) {
    if (gradient.dtype() != DType::F16 || gradient.size() == 0) continue;
    const std::vector<double> values = gradient.values();
    const double median = median_of_nonzero(values);
    underflows = underflows || median < float_format(DType::F16).smallest_normal;
    largest = std::max(largest, quantile(values, 1));
  }
  if (!underflows) return 0;
  return largest == 0 ? kMost : std::clamp(std::ilogb(kLargestResult / largest), 0, kMost);
}

int overflow_exponent(const std::vector<Tensor>& gradients,
                      const std::function<std::vector<Tensor>(int exponent)>& scaled) {
  constexpr int kLeast = -10;
  const auto overflows = [](const Tensor& gradient) {
    return gradient.dtype() == DType::F16 && !gradient.non_finite_positions().empty();
  };
  if (std::ranges::none_of(gradients, overflows)) return 0;
  double largest = 0;
  for (const Tensor& gradient : scaled(kLeast)) {
    if (overflows(gradient)) return 0;
    if (gradient.dtype() == DType::F16)
      largest = std::max(largest, std::ldexp(quantile(gradient.values(), 1), -kLeast));
  }
  const double limit = float_format(DType::F16).largest;
  return largest < float_format(DType::F16).safely_below_largest()
             ? 0
             : std::max(kLeast, std::ilogb(limit / largest) - 2);
}

std::vector<Tensor> times_power_of_two(std::vector<Tensor> tensors, int exponent) {
  for (Tensor& tensor : tensors) {
    std::vector<double> values = tensor.values();
    for (double& value : values) value = std::ldexp(value, exponent);
    tensor = Tensor(tensor.dtype(), tensor.shape(), values);
  }
  return tensors;
}

}  // namespace gradcheck::detail
