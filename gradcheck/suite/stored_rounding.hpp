// Takes the rounding of the outputs and saved values out of a gradient. A kernel that reads them
// cannot help that error, and it can be far above the kernel's own. Private.
#pragma once

#include <vector>

#include <gradcheck/engine/judgement.hpp>
#include <gradcheck/suite/case_kernels.hpp>

namespace gradcheck::detail {

/// If some value is stored in 16 bits, it runs the backward kernel with each one's rounding error
/// made several times larger, in both directions, and interpolates to no error at all. In f32 the
/// true values are no better than the stored ones, whose errors a kernel may repeat when it
/// recomputes. So it moves those at random, and allows for the effect.
class StoredRounding {
 public:
  struct Correction {
    /// In f64.
    Tensor gradient;
    /// Per element: the error of the interpolation, or else what is allowed for.
    std::vector<double> error;
    /// The rms of the correction, or else of what is allowed for.
    double size = 0;
    bool is_interpolated = false;
  };

  /// The arguments must outlive this. No kernel runs yet.
  StoredRounding(const CaseKernels& kernels, const std::vector<Tensor>& upstream, Random random)
      : kernels_(kernels), upstream_(upstream), random_(random) {}

  /// Whether the rounding is large enough to be what kept an input's gradient from passing.
  bool may_explain(int input, const Judgement& judgement);
  Correction corrected(int input);

 private:
  /// Per element, over the draws: the gradient's change, that times the draw's sign, and its
  /// square.
  struct Moments {
    double sum = 0;
    double signed_sum = 0;
    double squares = 0;
  };

  void draw_up_to(Index count);
  std::vector<Tensor> stored() const;
  std::vector<Tensor> shaken(Index draw) const;
  std::vector<Tensor> exaggerated(Index draw) const;

  const CaseKernels& kernels_;
  const std::vector<Tensor>& upstream_;
  Random random_;
  KernelResults base_;
  std::vector<std::vector<Moments>> moments_;
  Index draws_ = 0;
  bool interpolates_ = false;
};

}  // namespace gradcheck::detail
