// Draws the cases of one kernel. Private.
#pragma once

#include <optional>

#include <gradcheck/op/chooser.hpp>
#include <gradcheck/runner/fuzz/trial.hpp>

namespace gradcheck::detail {

/// A trial, with the choices that gave its shapes and attributes.
struct Drawn {
  Trial trial;
  Choices choices;
};

struct DrawSettings {
  static constexpr Index kDefaultMaxElements = Index{1} << 19;

  std::uint64_t seed = 0;
  /// Held at these values, in the ops that have them.
  Attrs attrs{};
  /// In every case.
  std::vector<std::string> properties{};
  GradientCheckConfig config{};
  Index max_elements = kDefaultMaxElements;
  /// Training meets no larger values, and nearly every f32 kernel overflows somewhere past 1e14.
  double magnitude = 0x1p16;
};

class CaseDrawer {
 public:
  /// `settings` must outlive the drawer.
  CaseDrawer(Op op, DType dtype, Device device, const DrawSettings& settings);

  const Op& operation() const { return op_; }
  DType dtype() const { return dtype_; }
  Device device() const { return device_; }
  /// About how large any input may be drawn.
  double largest_magnitude() const;

  /// It depends on the seed, the op's name and the dtype, and not on the device or on other cases.
  /// Throws if the op takes none of the shapes that its generator gives.
  Drawn draw(Index number) const;
  /// With the shapes and attributes that other choices give. Nothing if the op refuses those.
  std::optional<Drawn> with_choices(Drawn drawn, const Choices& choices) const;

 private:
  Example example_from(Chooser& chooser) const;
  /// Throws if the op refuses the example, or it is too large.
  Signature signature_of(const Example& example, Index max_elements) const;
  void draw_values(Trial& trial, const Signature& signature, Random random) const;
  void draw_property(Trial& trial, Index elements, Random random) const;

  Op op_;
  DType dtype_;
  Device device_;
  const DrawSettings& settings_;
};

}  // namespace gradcheck::detail
