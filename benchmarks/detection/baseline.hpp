// A right kernel's run, which its faulty twins are measured against.
#pragma once

#include <vector>

#include "tests/support/faults.hpp"

namespace gradcheck::benchmark {

using testing::Values;

class Baseline {
 public:
  explicit Baseline(const GradientTestCase& test_case);

  const Result& result() const { return result_; }
  /// Those whose gradient has elements. None if the kernel could not be run.
  const std::vector<int>& inputs() const { return inputs_; }
  const Values& gradient(int input) const { return gradients_[input]; }
  /// Per element, the length that the resolution is relative to: a typical element, or 40% of this
  /// one or of its terms if that is more. It is estimated apart from the engine, from the kernel.
  const Values& reference_sizes(int input) const { return reference_sizes_[input]; }

  struct Twin {
    Result result;
    /// The largest difference from the right gradient, in reference sizes. 0 if there is none.
    double error;
    /// Per element, likewise.
    Values errors;
  };
  /// Runs the same case with another op, whose fault is in the gradient of `input`.
  Twin run_twin(const Op& op, int input) const;
  /// "softmax/f32/cpu/7x29/seed:0, gradient of x scaled by 1.01".
  std::string twin_name(int input, const std::string& fault) const;

 private:
  GradientTestCase test_case_;
  Result result_;
  std::vector<int> inputs_;
  std::vector<Values> gradients_;
  std::vector<Values> reference_sizes_;
  /// An element of the upstream gradient, which the engine may scale for one kernel and not
  /// another.
  double upstream_sample_ = 1;
};

}  // namespace gradcheck::benchmark
