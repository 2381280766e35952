// What the engine may ask of an op's kernels, besides the gradient under test. Private.
#pragma once

#include <optional>
#include <vector>

#include <gradcheck/engine/case_kernels.hpp>

namespace gradcheck::detail {

/// The kernels that gave the gradients, and the upstream gradient that they got.
class KernelAnswers {
 public:
  /// The arguments must outlive this. With `is_composed`, the upstream gradient came through
  /// another op, so the f64 backward is not the truth.
  KernelAnswers(const CaseKernels& kernels, const std::vector<Tensor>& upstream, Random random,
                bool is_composed = false)
      : kernels_(kernels), upstream_(upstream), random_(random), is_composed_(is_composed) {}

  bool is_composed() const { return is_composed_; }
  /// The f64 backward's gradients, from one run that all inputs share. Nothing if it is unusable.
  std::optional<Views> in_f64();
  /// These three are as in Candidate.
  std::optional<KernelRun> run_in_f64(Index draw,
                                      const std::vector<std::vector<double>>& inputs = {});
  std::vector<double> in_f64(int input, Index draw, const std::vector<std::vector<double>>& inputs);
  std::vector<double> elsewhere(int input, const std::vector<double>& values) const;
  /// As in FailedGradient.
  Tensor rerun(int input, const std::vector<Tensor>* inputs,
               const std::vector<Tensor>& upstream) const;

 private:
  const CaseKernels& kernels_;
  const std::vector<Tensor>& upstream_;
  Random random_;
  bool is_composed_;
  std::optional<CaseKernels> wide_;
  /// Empty until it has been tried.
  std::optional<std::optional<KernelRun>> first_wide_run_;
};

}  // namespace gradcheck::detail
