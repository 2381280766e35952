// Whether a hypothesis explains the error. Private.
#pragma once

#include <functional>
#include <optional>

#include <gradcheck/engine/diagnosis/clues.hpp>

namespace gradcheck::detail {

/// Nothing is named if chance would give it more often than this.
inline constexpr double kChance = 0.01;

/// The error that a hypothesis gives an element.
using Prediction = std::function<double(const Known&)>;

struct Claim {
  /// How many numbers were fitted to the elements.
  Index parameters = 0;
  /// How many others were tried in its place.
  double alternatives = 1;
  /// The share of an element's error that it may leave, past the budget.
  double slack = 1.0 / 32;
  /// The share of the wrong elements that it may miss.
  double outliers = 0.02;
};

/// Whether it takes away nine tenths of the squared error, leaves the elements within their
/// budgets, and could not have done that by chance.
bool explains(const Knowns& known, const Prediction& prediction, const Claim& claim = {});

/// The sum of the squares of the errors that it leaves, in budgets.
double squares_left(const Knowns& known, const Prediction& prediction);

/// The multiple of `basis` that is nearest to the errors. Nothing if the basis is all zeros.
std::optional<double> fit_multiple(const Knowns& known, const Prediction& basis);

/// The factor that turns the truth into the kernel's values, if one does.
std::optional<double> fit_factor(const Knowns& known);

Index count_distinct(const Knowns& known, const Prediction& value);

/// Of a list that is not empty.
double median(std::vector<double> values);

}  // namespace gradcheck::detail
