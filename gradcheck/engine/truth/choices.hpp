// A top-k, an argmax or a mask that a kernel takes of rounded values may come out otherwise in the
// precise forward function. The choice is the kernel's to make, so the truth is then taken at
// inputs that lie a few roundings away, and lead to the same one. Private.
#pragma once

#include <optional>
#include <vector>

#include <gradcheck/engine/case_kernels.hpp>
#include <gradcheck/engine/config.hpp>

namespace gradcheck::detail {

/// `outputs` are the forward kernel's, which alone shows its choices. Nothing if they are near the
/// true ones as it is, or if no such inputs are found.
std::optional<std::vector<Tensor>> inputs_with_same_choices(const CaseKernels& kernels,
                                                            const std::vector<Tensor>& outputs,
                                                            const GradientCheckConfig& config,
                                                            EvaluationBudget& budget,
                                                            Random random);

}  // namespace gradcheck::detail
