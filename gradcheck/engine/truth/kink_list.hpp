// The kinks that the check of one input met. Private.
#pragma once

#include <vector>

#include <gradcheck/engine/truth/survey.hpp>

namespace gradcheck::detail {

struct KinkedElement {
  Index element;
  double kernel;
  double budget;
};

/// Where an input lies on kinks.
struct Kinks {
  bool any() const { return in_groups || !elements.empty(); }

  /// Those that were found one by one.
  std::vector<KinkedElement> elements{};
  /// Group probes met kinks, so there may be more.
  bool in_groups = false;
  /// Whether an element can be tied with another of the same input.
  bool interact = false;
  Noise noise{};
  /// Those that move no output by themselves, as the middle one of three ties does not, and those
  /// whose value has a kink somewhere in the block.
  std::vector<KinkedElement> possible{};
};

}  // namespace gradcheck::detail
