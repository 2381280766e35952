// The short way to a pass, for all inputs at once. It blames nothing: an input that it does not
// pass is examined by itself. Private.
#pragma once

#include <gradcheck/engine/plan/conclusion.hpp>
#include <gradcheck/engine/plan/kernel_answers.hpp>
#include <gradcheck/engine/truth/probe_site.hpp>

namespace gradcheck::detail {

/// The inputs to judge, with what a denser upstream gradient showed of each. Empty for all inputs.
using Focus = std::map<int, Reach>;

struct JointCheck {
  /// The findings on those of `inputs` that pass. Their models learn the size of a typical element.
  std::map<int, InputFindings> pass(const std::vector<int>& inputs, const Views& gradients) const;

  const CasePoint& point;
  const std::vector<Tensor>& upstream;
  const GradientCheckConfig& config;
  ProbeSite& site;
  /// Per input.
  std::vector<ErrorModel>& models;
  /// May be null.
  KernelAnswers* answers;
  const Focus& focus;
};

}  // namespace gradcheck::detail
