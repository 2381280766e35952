// Puts one input's gradient through the engine, with all that the op's kernels can add. Private.
#pragma once

#include <optional>
#include <vector>

#include <gradcheck/engine/gradient_check.hpp>
#include <gradcheck/suite/case_kernels.hpp>
#include <gradcheck/suite/instance.hpp>
#include <gradcheck/suite/stored_rounding.hpp>

namespace gradcheck::detail {

/// Where gradients came from, so that the kernels can be asked more.
struct GradientSource {
  const CaseKernels& kernels;
  const std::vector<Tensor>& upstream;
  /// The upstream gradient came through another op, so the f64 backward is not the truth.
  bool is_composed = false;
};

class GradientJudge {
 public:
  /// The arguments must outlive this.
  GradientJudge(const Instance& instance, const std::optional<GradientSource>& source,
                const Allowances& allowances);

  Judgement judge(Oracle& oracle, int input, const Tensor& gradient, ErrorModel& model);

 private:
  Judgement judge_once(Oracle& oracle, int input, const Tensor& gradient, Allowance allowance,
                       ErrorModel& model);
  std::optional<Judgement> judge_corrected(Oracle& oracle, int input, const Judgement& first,
                                           ErrorModel& model);
  std::vector<double> in_f64(int input, Index draw);
  bool ignores_upstream(int input, const Tensor& gradient) const;
  std::vector<Tensor> upstream_with_random_signs(Index draw) const;

  const Instance& instance_;
  const std::optional<GradientSource>& source_;
  const Allowances& allowances_;
  std::optional<CaseKernels> wide_;
  std::optional<StoredRounding> rounding_;
};

}  // namespace gradcheck::detail
