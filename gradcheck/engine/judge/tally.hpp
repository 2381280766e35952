// Decides each element of a tensor whose truth is known throughout, and sums up. Private.
#pragma once

#include <optional>
#include <string>

#include <gradcheck/engine/judge/decide.hpp>
#include <gradcheck/engine/judge/judgement.hpp>
#include <gradcheck/op/signature.hpp>

namespace gradcheck::detail {

class Tally {
 public:
  /// `quantity` is as in Fault.
  Tally(const Slot& slot, const std::string& quantity);

  void add(Index position, double claim, const Estimate& truth, const Budget& budget);
  /// For a value of the forward function. One whose truth is NaN is left out, and one near or past
  /// the dtype's range may overflow or saturate, with the right sign.
  void add_output(Index position, double claim, double truth, const Budget& budget);
  void add_undecided(Index position, Reason reason, double truth);

  /// Nothing if every element passed. `what` completes "3 of 128 elements".
  std::optional<Judgement> objection(const std::string& what) const;

 private:
  /// For integers, that of f64.
  FloatFormat format_;
  Shape shape_;
  FaultCollector wrong_;
  /// On the first element that could not be decided.
  std::optional<Judgement> doubt_;
};

/// What to say of an element that decide() left open.
Judgement undecided_element(Reason reason, const std::vector<Index>& coordinates, double truth);

}  // namespace gradcheck::detail
