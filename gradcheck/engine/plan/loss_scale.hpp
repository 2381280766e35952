// Keeps f16 gradients inside the normal range, as loss scaling does in training. Private.
#pragma once

#include <functional>
#include <vector>

#include <gradcheck/op/kernel_run.hpp>

namespace gradcheck::detail {

/// The power of two to multiply the upstream gradient by. It leaves a wide margin, since values
/// inside the kernel may be larger than its results.
int loss_scale_exponent(const Views& gradients);

/// The same, but negative, for gradients that are not finite. `scaled` gives the gradients with the
/// upstream gradient times a power of two. 0 unless those show that the f16 range was exceeded.
int overflow_exponent(const Views& gradients, const std::function<KernelRun(int exponent)>& scaled);

std::vector<Tensor> times_power_of_two(std::vector<Tensor> tensors, int exponent);

}  // namespace gradcheck::detail
