// Passes through an op's kernels. Private.
#pragma once

#include <span>

#include <gradcheck/op/kernel_results.hpp>
#include <gradcheck/op/operand.hpp>
#include <gradcheck/op/perturbation.hpp>

namespace gradcheck::detail {

/// The point that kernels run at. They get copies of its tensors.
struct KernelPoint {
  const Signature& signature;
  Device device;
  const std::vector<Tensor>& inputs;
  /// With no forward kernel, these are rounded to stand in for its outputs and saved values.
  std::span<const double> precise_results;
  std::optional<Perturbation> perturbation{};
  bool is_rerun = true;
  std::uint64_t seed = 0;
};

/// Contiguous, and in their slots' real form.
using Views = std::vector<ConstTensorView>;

inline Views views_of(const std::vector<Tensor>& tensors) {
  return {tensors.begin(), tensors.end()};
}

/// The forward kernel, and then the backward if there is one. Their results stay where the kernels
/// wrote them until the host asks for them.
class KernelRun {
 public:
  /// A watched run finds stray writes and changed tensors, and keeps the outputs as they were
  /// before the backward kernel.
  enum class Watch : std::uint8_t { Off, On };

  KernelRun() = default;
  explicit KernelRun(KernelResults results) : results_(std::move(results)) {}
  KernelRun(const KernelPoint& point, const std::vector<Tensor>& upstream, Watch watch,
            const KernelOptions& options = {});

  /// Valid until the results move to the host.
  Views outputs() const;
  Views gradients() const;
  const std::vector<std::string>& stray_writes() const { return results_.stray_writes; }
  const std::vector<std::string>& changed_tensors() const { return results_.changed_tensors; }

  const std::vector<Tensor>& gradients_on_host() const;
  const KernelResults& on_host() const&;
  KernelResults on_host() &&;
  std::vector<Tensor> take_gradients() &&;
  /// Frees what an unwatched run holds besides its gradients.
  void drop_outputs() { outputs_ = saved_ = {}; }

 private:
  /// Each list of tensors is either in the results or among these.
  mutable KernelResults results_;
  mutable std::vector<Operand> outputs_;
  mutable std::vector<Operand> saved_;
  mutable std::vector<Operand> gradients_;
};

/// A watched run.
inline KernelResults run_kernels(const KernelPoint& point, const std::vector<Tensor>& upstream,
                                 const KernelOptions& options = {}) {
  return KernelRun(point, upstream, KernelRun::Watch::On, options).on_host();
}

/// Gives the outputs' tangents. `tangents` are in the inputs' dtypes.
std::vector<Tensor> run_jvp(const KernelPoint& point, const std::vector<Tensor>& tangents);

/// `cotangents` are in the gradients' dtypes.
SecondGradients run_double_backward(const KernelPoint& point, const std::vector<Tensor>& upstream,
                                    const std::vector<Tensor>& cotangents);

}  // namespace gradcheck::detail
