// Compares results of an op's kernels that would be equal but for rounding. Each may be one budget
// from the truth, so they may lie two apart. Private.
#pragma once

#include <string>
#include <vector>

#include <gradcheck/engine/plan/experiment.hpp>

namespace gradcheck::detail {

/// `what` completes "3 of 128 elements".
class Agreement {
 public:
  /// The budgets are those of the experiment's gradients, which must be judged first.
  explicit Agreement(Experiment& experiment) : experiment_(experiment) {}

  Judgement of_gradients(int input, const Tensor& actual, const Tensor& expected,
                         const std::string& what);
  /// This one needs no budgets.
  Judgement of_outputs(int output, const Tensor& actual, const Tensor& expected,
                       const std::string& what) const;
  /// Whether v . (J t), by the JVP kernel, is (J^T v) . t, by the backward kernel.
  Judgement of_modes(const std::vector<Tensor>& tangents,
                     const std::vector<Tensor>& output_tangents) const;

 private:
  const std::vector<double>& term_sizes(int input);

  Experiment& experiment_;
  /// Per input, once they are needed.
  std::vector<std::vector<double>> term_sizes_;
};

}  // namespace gradcheck::detail
