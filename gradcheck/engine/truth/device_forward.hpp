// An op's f64 forward kernel, as the function that probes on its device difference. Private.
#pragma once

#include <vector>

#include <gradcheck/engine/passes/executor.hpp>
#include <gradcheck/op/precise_forward.hpp>

namespace gradcheck::detail {

/// `forward`, with the f64 kernel on the executor's device as its `in_double`. That works in the
/// device's memory, writes no saved values, and keeps the integer inputs that are given here.
PreciseForward with_device_kernel(PreciseForward forward, const Executor& executor,
                                  const Signature& signature, const std::vector<Tensor>& inputs);

}  // namespace gradcheck::detail
