// Allows for the rounding of the values that a composite op passes between its kernels. No kernel
// can help that error, and where terms cancel it is far above a kernel's own. Private.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include <gradcheck/engine/case_kernels.hpp>
#include <gradcheck/engine/noise/effect.hpp>

namespace gradcheck::detail {

/// Computes the tensors under test anew.
using Rerun = std::function<std::vector<Tensor>(const KernelPoint&)>;

/// Its arguments and results are as in Roundings.
class IntermediateRounding {
 public:
  IntermediateRounding(const CaseKernels& kernels, Rerun rerun, double scale, Random random)
      : kernels_(kernels),
        rerun_(std::move(rerun)),
        scale_(scale),
        random_(random.stream("intermediates")) {}

  std::optional<Effect> effect(int tensor, std::span<const WrongElement> wrong);
  std::optional<Effect> effect_at_kinks(int tensor, std::span<const WrongElement> wrong);

 private:
  /// Per tensor, per element.
  using Sizes = std::vector<std::vector<double>>;

  /// False if the op rounds no intermediate value, or cannot show them.
  bool measure();
  void measure_long_moves();
  Effect after_short_moves(int tensor, Index draws);
  bool varies_by_itself();
  Sizes zeros() const;
  /// Empty if a moved value made a kernel throw.
  Sizes changes_by(const std::optional<Perturbation>& perturbation,
                   const std::vector<Tensor>& base) const;

  const CaseKernels& kernels_;
  Rerun rerun_;
  double scale_;
  Random random_;
  std::optional<bool> is_measured_;
  /// From a run that moves nothing. A plain run may be other code, as a compiled function is, and
  /// its faults would then pass for effects of the moves.
  std::vector<Tensor> base_;
  std::vector<Tensor> plain_;
  bool has_narrow_values_ = false;
  std::vector<Allowance> allowances_;
  /// Per tensor: the rms of its allowance, before any limit.
  std::vector<double> spreads_;
  std::optional<bool> varies_;
  /// The largest change that a long move made, and that a short one did.
  Sizes longest_;
  Sizes shortest_;
  Index short_draws_ = 0;
};

}  // namespace gradcheck::detail
