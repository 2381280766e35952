// Keeps f16 gradients out of the subnormal range, as loss scaling does in training. Private.
#pragma once

#include <vector>

#include <gradcheck/core/tensor.hpp>

namespace gradcheck::detail {

/// The power of two to multiply the upstream gradient by. It leaves a wide margin, since values
/// inside the kernel may be larger than its results.
int loss_scale_exponent(const std::vector<Tensor>& gradients);

std::vector<Tensor> times_power_of_two(std::vector<Tensor> tensors, int exponent);

}  // namespace gradcheck::detail
