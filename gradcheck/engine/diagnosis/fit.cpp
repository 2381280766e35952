#include <algorithm>

#include <gradcheck/engine/diagnosis/fit.hpp>

namespace gradcheck::detail {
namespace {

constexpr double kMostLeft = 0.1;
// In budgets: about what a right kernel's rounding leaves of an exact prediction.
constexpr double kRounding = 0.25;

}  // namespace

bool explains(const Knowns& known, const Prediction& prediction, const Claim& claim) {
  double before = 0;
  double after = 0;
  double beyond = 0;
  Index wrong = 0;
  Index missed = 0;
  Index telling = 0;
  double log_chance = 0;
  for (const Known& each : known) {
    const double predicted = prediction(each);
    const double error = each.budget_used();
    const double left = std::abs(each.error() - predicted) / each.allowed;
    if (!std::isfinite(left)) return false;
    // A gradient that is too large is rounded at its own size.
    const double tolerance = 1 + claim.slack * error;
    wrong += error > 1 ? 1 : 0;
    missed += left > tolerance ? 1 : 0;
    // The rounding of the elements that it leaves alone is not for it to explain.
    if (predicted == 0 && error <= 1) continue;
    before += error * error;
    after += left * left;
    if (error <= kRounding) continue;
    ++telling;
    beyond += left <= tolerance ? std::pow(std::max(left - claim.slack * error, 0.0), 2) : 0;
    log_chance += std::log(std::min(1.0, std::max(left, kRounding / 4) / error));
  }
  const auto free = static_cast<double>(telling - claim.parameters);
  if (free < 1 || static_cast<double>(missed) > claim.outliers * static_cast<double>(wrong))
    return false;
  const double unfitted = free / static_cast<double>(telling);
  return after <= kMostLeft * before * unfitted && beyond <= kRounding * kRounding * free &&
         log_chance * unfitted + std::log(claim.alternatives) < std::log(kChance);
}

double squares_left(const Knowns& known, const Prediction& prediction) {
  double sum = 0;
  for (const Known& each : known)
    sum += std::pow((each.error() - prediction(each)) / each.allowed, 2);
  return sum;
}

std::optional<double> fit_multiple(const Knowns& known, const Prediction& basis) {
  double cross = 0;
  double square = 0;
  for (const Known& each : known) {
    const double value = basis(each) / each.allowed;
    cross += value * (each.error() / each.allowed);
    square += value * value;
  }
  return square > 0 && std::isfinite(cross / square) ? std::optional(cross / square) : std::nullopt;
}

std::optional<double> fit_factor(const Knowns& known) {
  const std::optional<double> slope =
      fit_multiple(known, [](const Known& each) { return each.truth; });
  const auto predict = [&](const Known& each) { return *slope * each.truth; };
  // Where all have one truth, any fault is a factor.
  if (!slope ||
      std::ranges::count(known, known.front().truth, &Known::truth) == std::ssize(known) ||
      !explains(known, predict, {1}))
    return std::nullopt;
  // A gradient that is merely small is not a multiple of the truth.
  const double left = squares_left(known, predict);
  const double kernel = squares_left(known, [](const Known& each) { return -each.truth; });
  return left < kMostLeft * kMostLeft * kernel ? std::optional(1 + *slope) : std::nullopt;
}

Index count_distinct(const Knowns& known, const Prediction& value) {
  std::vector<double> values(known.size());
  std::ranges::transform(known, values.begin(), value);
  std::erase_if(values, [](double each) { return std::isnan(each); });
  std::ranges::sort(values);
  return std::unique(values.begin(), values.end()) - values.begin();
}

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace gradcheck::detail
