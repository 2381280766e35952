#include <algorithm>
#include <cmath>

#include <gradcheck/core/format.hpp>
#include <gradcheck/engine/plan/loss_scale.hpp>
#include <gradcheck/engine/statistics.hpp>

namespace gradcheck::detail {
namespace {

bool has_short_range(const ConstTensorView& tensor) {
  return format_of(tensor.dtype()).needs_loss_scaling();
}

}  // namespace

int loss_scale_exponent(const Views& gradients) {
  constexpr int kMost = 10;
  constexpr double kLargestResult = 256;
  bool underflows = false;
  double largest = 0;
  for (const ConstTensorView& gradient : gradients) {
    if (!has_short_range(gradient) || gradient.size() == 0) continue;
    const DeviceArray<double> values = Executor(gradient.device(), 0).widen({&gradient, 1});
    const double median = median_of_nonzero(values);
    underflows = underflows || median < float_format(gradient.dtype()).smallest_normal;
    largest = std::max(largest, quantile(values, 1));
  }
  if (!underflows) return 0;
  return largest == 0 ? kMost : std::clamp(std::ilogb(kLargestResult / largest), 0, kMost);
}

int overflow_exponent(const Views& gradients,
                      const std::function<KernelRun(int exponent)>& scaled) {
  constexpr int kLeast = -10;
  const auto overflows = [](const ConstTensorView& gradient) {
    return has_short_range(gradient) && !are_finite({&gradient, 1});
  };
  if (std::ranges::none_of(gradients, overflows)) return 0;
  int exponent = 0;
  const KernelRun smaller = scaled(kLeast);
  for (const ConstTensorView& gradient : smaller.gradients()) {
    if (overflows(gradient)) return 0;
    if (!has_short_range(gradient)) continue;
    const FloatFormat format = float_format(gradient.dtype());
    const double largest = std::ldexp(largest_magnitude({&gradient, 1}), -kLeast);
    if (largest >= format.safely_below_largest())
      exponent = std::min(exponent, std::ilogb(format.largest / largest) - 2);
  }
  return std::max(kLeast, exponent);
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
