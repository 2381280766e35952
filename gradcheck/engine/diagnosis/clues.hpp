// What a failed check leaves for the diagnosis. Private.
#pragma once

#include <cmath>
#include <vector>

#include <gradcheck/engine/truth/screening.hpp>

namespace gradcheck::detail {

/// An element of the gradient whose truth is known.
struct Known {
  double error() const { return kernel - truth; }
  bool fits(double value) const { return std::abs(value - truth) <= allowed; }
  bool is_wrong() const { return !fits(kernel); }
  /// Whether the truth stands clear of zero.
  bool is_clear() const { return std::abs(truth) > 4 * allowed; }
  double budget_used() const { return error() == 0 ? 0 : std::abs(error()) / allowed; }

  Index element;
  double kernel;
  double truth;
  double allowed;
  /// It was drawn at random, and not picked for its error.
  bool is_sampled;
  /// The truth is not zero, however small it is beside the budget, and the dtype can hold it.
  bool is_nonzero = false;
};

using Knowns = std::vector<Known>;

struct Clues {
  static Clues of(const Subject& subject, const Screening& screening);

  Knowns known{};
  /// Each element was compared, so `known` is a large sample and the worst of the rest.
  bool is_by_element = false;
  /// The fault's count is only of the wrong elements that were found.
  bool is_undercount = false;
  std::optional<std::vector<Split>> splits{};
  bool is_in_real = false;
};

/// Nothing on a kink, or where the differences found no slope.
std::optional<Known> known_from(const Subject& subject, const Measured& measured, bool is_sampled);

}  // namespace gradcheck::detail
