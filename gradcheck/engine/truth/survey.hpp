// A first look at the forward function along one input: how noisy it is, over what length it is
// smooth, and how well conditioned its gradient is. Private.
#pragma once

#include <cmath>

#include <gradcheck/engine/truth/oracle.hpp>

namespace gradcheck::detail {

/// The weighted outputs at five evenly spaced points, with the whole input moving. Each array holds
/// the lines end to end.
struct SurveyLines {
  /// Several if one has too few samples of the noise.
  Index count = 0;
  /// Per input element: the spacing of the points.
  DeviceArray<double> moves;
  /// Per output: the central difference over one spacing.
  DeviceArray<double> change;
  /// Per output: the fourth difference, scaled to the deviation of noise that would explain it.
  DeviceArray<double> roughness;
  /// Per output: the second difference.
  DeviceArray<double> bend;
  /// Per output: the third difference.
  DeviceArray<double> skew;
};

/// The rounding of the forward function.
struct Noise {
  /// A bound on that of each weighted output.
  DeviceArray<double> per_output{};
  /// The same, relative to an output and a typical one together.
  double relative = 0;
};

struct Survey {
  static constexpr double kLongestStep = 0.5;

  Survey(Oracle& oracle, int input);

  /// Whether the reference has the same slopes in Real. It has not if it passes through double.
  bool holds_in_real(Oracle& oracle, int input) const;

  /// Whether the function rounds far more than double does, as one that computes in f32 does.
  bool is_noisy() const { return noise.relative > 0x1p-30; }
  /// Whether the gradient was seen to be the same at other inputs.
  bool is_linear() const { return condition_bound < 1.0 / 64; }

  SurveyLines lines;
  Noise noise;
  /// The lines' spacing, relative to an element's reach.
  double spacing = 0;
  /// The longest step to take, likewise. It is shorter if the function is rough over the first
  /// spacing.
  double longest_step = kLongestStep;
  /// Whether any output moves.
  bool responds = false;
  /// Whether most outputs are smooth over the first spacing tried, with only the noise of double.
  bool is_plain = false;
  /// Whether the outputs were seen to be linear in this input, as a product is in one factor.
  bool is_straight = false;
  /// The relative change of a typical gradient element per relative change of the inputs.
  double condition = 0;
  /// An upper bound on that, which allows for noise and for all but a tenth of the outputs.
  double condition_bound = HUGE_VAL;

 private:
  void measure_condition(Oracle& oracle, int input);
  /// Sets the condition from the lines' changes at shifted inputs, and gives those.
  DeviceArray<double> measure_drift(Oracle& oracle, int input, double shift,
                                    const DeviceArray<double>& before);
};

}  // namespace gradcheck::detail
