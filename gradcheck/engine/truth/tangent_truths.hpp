// The true Jacobian-vector product along one direction, output by output. Private.
#pragma once

#include <vector>

#include <gradcheck/engine/truth/estimate.hpp>
#include <gradcheck/engine/truth/oracle.hpp>

namespace gradcheck::detail {

/// Its lists are over all outputs, end to end.
class TangentTruths {
 public:
  /// Takes the differences. The oracle is on the host.
  TangentTruths(Oracle& oracle, const std::vector<Tensor>& tangents);

  const Estimate& operator[](Index output) const { return truths_[output]; }
  /// How far it moves when the inputs move by a small part of themselves, divided by that.
  double sensitivity(Index output) const { return sensitivities_[output]; }
  /// See TensorScale, for both.
  double output_rounding(Index output) const { return 2 * sharpness_ * std::abs(outputs_[output]); }
  double condition() const { return condition_; }

 private:
  std::vector<double> change(const HostPoint& direction, double step) const;
  void difference(double step);
  void measure_terms();
  void measure_sensitivities();

  Oracle& oracle_;
  const Problem& problem_;
  HostPoint inputs_;
  HostPoint tangents_;
  std::vector<double> outputs_;
  std::vector<double> noise_;
  std::vector<Estimate> truths_;
  std::vector<double> sensitivities_;
  /// The longest step that stays inside the domains.
  double room_ = HUGE_VAL;
  /// How far a step may be off, since the moved inputs are rounded to double.
  double step_rounding_ = 0;
  double condition_ = 0;
  /// How much of an output's rounding can reach its tangent, from 0 to 1.
  double sharpness_ = 0;
};

}  // namespace gradcheck::detail
