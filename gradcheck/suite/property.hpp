// Something that a right backward kernel satisfies.
#pragma once

#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <gradcheck/suite/result.hpp>

namespace gradcheck {

class CheckContext;
class Registry;

/// A name and a check. Two properties are equal if their names are, and both or neither is built
/// in.
class GradientProperty {
 public:
  using Check = std::function<PropertyResult(CheckContext&)>;

  /// The gradient agrees with finite differences, within the error model. Default.
  static const GradientProperty NumericalConsistency;
  /// Outputs and gradients hold no NaN or infinity where the true value is finite. Default.
  static const GradientProperty Finiteness;
  /// Each gradient has its input's shape and dtype, and nothing is written past one. Default.
  static const GradientProperty ShapeConsistency;
  /// The forward kernel agrees with the reference, if the op has both. Default.
  static const GradientProperty ForwardConsistency;
  /// Every gradient element is written and nothing else is, and accumulation and work in place
  /// hold where the op declares them. Default.
  static const GradientProperty BufferSafety;
  /// A zero upstream gradient, and an input that no output depends on, give exact zeros.
  static const GradientProperty ZeroForConstants;
  /// The gradient is linear in the upstream gradient.
  static const GradientProperty Linearity;
  /// The op followed by another, through both backward kernels, agrees with finite differences.
  static const GradientProperty ChainRule;
  /// The gradients on the CPU and on a GPU agree, within the error model. Skipped without both.
  static const GradientProperty DeviceConsistency;
  /// The results are the same in each layout that the kernel promises to take.
  static const GradientProperty LayoutInvariance;
  /// Runs agree within the error model, or bit for bit if the kernel promises that.
  static const GradientProperty Determinism;
  /// The gradient is valid with inputs put on ties, kinks and special values.
  static const GradientProperty Subgradient;
  /// Each element is accurate relative to its own size, in the tails and at the extremes too.
  static const GradientProperty RelativeAccuracy;
  /// A gradient is the same whichever of the others are asked for.
  static const GradientProperty PartialGradients;
  /// The JVP kernel agrees with finite differences, and with the backward kernel.
  static const GradientProperty ForwardMode;
  /// The double backward kernel agrees with finite differences.
  static const GradientProperty SecondOrder;

  static std::vector<GradientProperty> defaults();

  GradientProperty(std::string name, Check check);

  std::string name() const;
  bool is_built_in() const { return custom_ == nullptr; }
  PropertyResult check(CheckContext& context) const;

  bool operator==(const GradientProperty& other) const {
    return name() == other.name() && is_built_in() == other.is_built_in();
  }

 private:
  friend class Registry;
  friend class GradientTestCase;

  struct Custom;
  struct BuiltIn {
    const char* name = nullptr;
    PropertyResult (*check)(CheckContext&) = nullptr;
  };

  // A constant expression, so that other static objects can use the built-in properties.
  constexpr explicit GradientProperty(BuiltIn built_in) : built_in_(built_in) {}

  /// For a property of the same name.
  bool gives_way_to(const GradientProperty& other) const;
  /// Where the command finds it: "" if it is built in, or a plug-in's path.
  std::optional<std::string> source() const;

  BuiltIn built_in_;
  std::shared_ptr<const Custom> custom_;
};

std::ostream& operator<<(std::ostream& stream, const GradientProperty& property);

}  // namespace gradcheck
