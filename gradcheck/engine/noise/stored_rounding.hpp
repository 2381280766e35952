// Takes the rounding of the outputs and saved values out of a gradient. A kernel that reads them
// cannot help that error, and it can be far above the kernel's own. Private.
#pragma once

#include <vector>

#include <gradcheck/engine/case_kernels.hpp>
#include <gradcheck/engine/noise/effect.hpp>

namespace gradcheck::detail {

/// If some value is stored in a narrow dtype, it runs the backward kernel with each one's rounding
/// error made several times larger, in both directions, and interpolates to no error at all. In f32
/// the true values are no better than the stored ones, whose errors a kernel may repeat when it
/// recomputes. So it moves those at random, and allows for the effect.
class StoredRounding {
 public:
  /// The kernels and the upstream gradient must outlive this. `scale` is as in Roundings.
  StoredRounding(const CaseKernels& kernels, const std::vector<Tensor>& upstream, double scale,
                 Random random)
      : kernels_(kernels), upstream_(upstream), scale_(scale), random_(random) {}

  /// As in Roundings.
  std::optional<Effect> effect(int input, std::span<const WrongElement> wrong, double typical);

 private:
  /// Per element, over the draws: the gradient's change, that times the draw's sign, and its
  /// square.
  struct Moments {
    double sum = 0;
    double signed_sum = 0;
    double squares = 0;
  };

  void draw_up_to(Index count);
  /// Per element: the rms of its changes so far.
  std::vector<double> spreads(int input) const;
  std::vector<Tensor> stored() const;
  std::vector<Tensor> perturbed(Index draw, double gain) const;
  /// Per element: what the interpolation misses, since it moves narrow values by whole steps,
  /// and what is allowed for the wide ones.
  const std::vector<double>& blind_spot(int input);
  /// What a move that gives no finite gradient counts as.
  double overflow(std::size_t input) const;
  std::vector<Tensor> exaggerated(Index draw) const;

  const CaseKernels& kernels_;
  const std::vector<Tensor>& upstream_;
  double scale_;
  Random random_;
  KernelResults base_;
  std::vector<std::vector<Moments>> moments_;
  std::vector<std::vector<double>> blind_spots_;
  /// Per input: more than any element of its gradient.
  std::vector<double> largest_;
  Index draws_ = 0;
  bool interpolates_ = false;
};

}  // namespace gradcheck::detail
