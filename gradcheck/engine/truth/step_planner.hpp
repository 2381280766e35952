// Chooses the first step of a direction, its longest, and the sides that it may take. Private.
#pragma once

#include <gradcheck/engine/truth/extrapolation.hpp>
#include <gradcheck/engine/truth/survey.hpp>

namespace gradcheck::detail {

/// Real's noise relative to double's. It has 139 more bits, and nine are kept in hand.
inline constexpr double kRealNoise = 0x1p-130;

/// How good an estimate has to be.
struct Accuracy {
  /// The size of a typical gradient element.
  double typical;
  /// The error that is accepted, relative to that or to the estimate's own size.
  double relative;
  /// For a suspect: two steps at least, and Real wherever it is affordable.
  bool careful = false;
};

struct Method {
  bool real = false;
  /// With the config's step and stencil.
  bool as_configured = false;
};

/// Steps that are powers of two move a value exactly. 0 unless `value` is positive and finite.
double power_of_two_below(double value);

class StepPlanner {
 public:
  /// `unit` is the forward function's.
  StepPlanner(const Variable& variable, double unit, const GradientCheckConfig& config,
              const Survey& survey);

  /// `noises` has the squares of the noise of the block's outputs, and the largest. The kernel's
  /// gradient, in `extent`, guides the choice of steps and nothing else.
  Extrapolation::Plan plan(const pass::Total& noises, const pass::Extent& extent,
                           const Accuracy& accuracy, Method method) const;

 private:
  double typical_value_;
  double unit_;
  bool absorbs_;
  const GradientCheckConfig& config_;
  double longest_step_;
};

}  // namespace gradcheck::detail
