// Judges the gradient of sum(cotangents * gradients) with respect to the inputs. Private.
#pragma once

#include <vector>

#include <gradcheck/engine/case_kernels.hpp>
#include <gradcheck/engine/case_point.hpp>
#include <gradcheck/engine/config.hpp>
#include <gradcheck/engine/judge/judgement.hpp>

namespace gradcheck::detail {

/// It differences the f64 backward if that is right at the inputs and beside them, and otherwise
/// the reference, twice over and in Real.
Judgements judge_second_gradients(const CasePoint& point, const CaseKernels& kernels,
                                  const std::vector<Tensor>& upstream,
                                  const std::vector<Tensor>& cotangents,
                                  const std::vector<Tensor>& gradients, GradientCheckConfig config,
                                  EvaluationBudget& budget);

}  // namespace gradcheck::detail
