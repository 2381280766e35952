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

std::vector<Tensor> times_power_of_two(std::vector<Tensor> tensors, int exponent) {
  for (Tensor& tensor : tensors) {
    std::vector<double> values = tensor.values();
    for (double& value : values) value = std::ldexp(value, exponent);
    tensor = Tensor(tensor.dtype(), tensor.shape(), values);
  }
  return tensors;
}

}  // namespace gradcheck::detail
