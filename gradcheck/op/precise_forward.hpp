// The forward function that the truth comes from. Private.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include <gradcheck/op/signature.hpp>

namespace gradcheck::detail {

/// Reads one array per input. Writes the outputs and then the saved values, end to end.
template <class T>
using Evaluation = std::function<void(std::span<const T* const> inputs, T* results)>;

struct PreciseForward {
  /// The op's reference, or else its f64 forward kernel on the CPU, or else that on `device`, or
  /// else the case's own forward kernel. Its arrays are in host memory all the same.
  static std::optional<PreciseForward> of(const Signature& signature, Device device);
  /// The op's surrogate, if it has one, with its detached values held at `inputs`.
  static std::optional<PreciseForward> of_surrogate(const Signature& signature, Device device,
                                                    const std::vector<Tensor>& inputs);

  /// The results at `inputs`, in double.
  std::vector<double> operator()(const std::vector<Tensor>& inputs) const;

  /// Whether it is only a kernel in a dtype narrower than f64.
  bool is_coarse() const { return unit > kF64Unit; }
  /// Whether it is in f64, and may yet compute a part in f32.
  bool may_round_inside() const { return !in_real && !may_be_flat && !is_coarse(); }

  Evaluation<double> in_double;
  /// Empty for a kernel.
  Evaluation<Real> in_real;
  Index result_size = 0;
  bool thread_safe = false;
  /// Where it computes.
  Device device = Device::cpu();
  /// The unit roundoff of its inputs and outputs.
  double unit = kF64Unit;
  /// It is known not to round more than double does. So where it does not move it is flat, and may
  /// jump nearby, as a gradient does beside a kink.
  bool may_be_flat = false;
};

}  // namespace gradcheck::detail
