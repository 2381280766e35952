// The settings of a check.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <gradcheck/core/shape.hpp>

namespace gradcheck {

/// The finite-difference formula. The error of a fixed formula or step is measured against the
/// automatic estimate, so it can coarsen the resolution but never fail a right kernel.
enum class Stencil : std::uint8_t {
  Automatic,     ///< As many points as each element needs. Central2 if the step is fixed.
  Forward,       ///< x and x + h.
  Backward,      ///< x and x - h.
  Central2,      ///< x +- h.
  Central4,      ///< x +- h and 2h.
  Central6,      ///< x +- h, 2h and 4h.
  Extrapolated,  ///< Richardson's method, on at least three doubling steps.
};
std::string to_string(Stencil stencil);

/// The type that the reference is differenced in.
enum class Precision : std::uint8_t {
  Automatic,  ///< double, then Real where double cannot decide and the case is small.
  Double,
  Real,
};
std::string to_string(Precision precision);

/// The defaults need no tuning: steps, stencils and tolerances come from the dtype and the op.
struct GradientCheckConfig {
  /// Holds f64 gradients to 64 roundings instead of 1e-9.
  static GradientCheckConfig strict();
  /// Four times the error budget.
  static GradientCheckConfig relaxed();
  /// Four groups per block, and double only.
  static GradientCheckConfig fast();
  /// "default", "strict", "relaxed" or "fast".
  static GradientCheckConfig preset(std::string_view name);
  static std::vector<std::string> preset_names();

  /// The absolute step. In a group, each element moves by one to two steps.
  std::optional<double> step{};
  /// Setting either replaces the error model with |error| <= atol + rtol * |truth|, in which the
  /// other one is 0.
  std::optional<double> rtol{};
  std::optional<double> atol{};
  Stencil stencil = Stencil::Automatic;
  /// The most forward calls that the case's finite differences may make.
  std::optional<Index> max_evaluations{};
  /// How many groups each block is split into at first. By default small cases get one per
  /// element, and large ones 16.
  std::optional<Index> groups{};
  Precision precision = Precision::Automatic;
  /// Multiplies every error budget.
  double budget_scale = 1;
  /// See strict().
  bool strict_f64 = false;
  /// Takes differences on the host, even if the op has an f64 forward kernel on the case's device.
  bool probe_on_host = false;
  /// 0 means every core that it may use. It changes nothing in a result but the time.
  int threads = 0;
  /// In seconds. A case that is not done by then is inconclusive. It is looked at between the calls
  /// of the op's functions, and interrupts none.
  std::optional<double> time_limit{};
  /// A pass at a coarser resolution than this is inconclusive.
  std::optional<double> max_resolution{};

  /// Throws if a field is out of range.
  void require_valid() const;

  bool operator==(const GradientCheckConfig&) const = default;
};

/// The fields that differ from the defaults, as C++: "{.step = 0.001, .budget_scale = 4}".
std::string to_string(const GradientCheckConfig& config);
std::ostream& operator<<(std::ostream& stream, const GradientCheckConfig& config);

}  // namespace gradcheck
