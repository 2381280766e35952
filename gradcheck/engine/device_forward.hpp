// An op's f64 forward kernel, as the function that probes on its device difference. Private.
#pragma once

#include <optional>
#include <vector>

#include <gradcheck/engine/evaluator.hpp>

namespace gradcheck::detail {

/// `forward`, with the f64 kernel on the executor's device as its `in_double`. That works in the
/// device's memory, writes no saved values, and keeps the integer inputs that are given here.
PreciseForward with_device_kernel(PreciseForward forward, const Executor& executor,
                                  const Signature& signature, const std::vector<Tensor>& inputs);

/// An output at which the problem's function is not `truth`, to within rounding in double. A kernel
/// that shares a mistake with its backward would otherwise pass it.
std::optional<Index> find_departure(const Problem& problem, const PreciseForward& truth,
                                    EvaluationBudget& budget);

}  // namespace gradcheck::detail
