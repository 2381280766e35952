// Judges the gradient of sum(cotangents * gradients) with respect to the inputs. Private.
#pragma once

#include <vector>

#include <gradcheck/suite/case_kernels.hpp>
#include <gradcheck/suite/instance.hpp>

namespace gradcheck::detail {

/// It differences the f64 backward if that is right at the inputs and beside them, and otherwise
/// the reference, twice over and in Real.
PropertyResult judge_second_gradients(const Instance& instance, const CaseKernels& kernels,
                                      const std::vector<Tensor>& upstream,
                                      const std::vector<Tensor>& cotangents,
                                      const std::vector<Tensor>& gradients,
                                      GradientCheckConfig config, EvaluationBudget& budget);

}  // namespace gradcheck::detail
