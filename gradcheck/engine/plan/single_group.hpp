// The short way for an f64 gradient. It has no rounding to hide a fault in, so one group per block
// tests all of it. Private.
#pragma once

#include <optional>

#include <gradcheck/engine/truth/screening.hpp>

namespace gradcheck::detail {

/// Each block as one group, along random weights and along the survey's line.
class SingleGroups {
 public:
  static bool suit(const Subject& subject);

  /// Leaves in the model the size of a typical element.
  explicit SingleGroups(const Subject& subject);

  /// The resolution, if no element can be over budget by more than that.
  std::optional<double> resolution() const;
  /// The largest residual that its difference's error does not explain, in budgets.
  double budget_used() const { return budget_used_; }
  /// With the worst element of each block that is off, if the probes were smooth and some are.
  std::optional<Screening> with_suspects() const;

 private:
  const Subject& subject_;
  Screening screening_;
  /// Along the line, per block.
  std::vector<Reading> across_;
  /// The blocks whose residual is past one element's budget.
  std::vector<Index> off_;
  bool is_smooth_ = true;
  double hidden_ = 0;
  double budget_used_ = 0;
};

}  // namespace gradcheck::detail
