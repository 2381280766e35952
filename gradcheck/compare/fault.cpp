#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include <gradcheck/compare/fault.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck {

std::string to_string(Pattern pattern) {
  constexpr std::array kNames{
      "scaled",        "sign_flipped",      "all_zero",    "never_written",  "wrong_from_index",
      "transposed",    "ignores_upstream",  "overwritten", "narrower_dtype", "region",
      "periodic",      "input_range",       "isolated",    "offset",         "slice_factor",
      "wrong_factor",  "function_of_input", "row_sum",     "misplaced",      "dropped_terms",
      "doubled_terms", "misread_upstream",  "nonlinear",   "race",           "lost_precision",
      "not_rounding"};
  static_assert(kNames.size() == static_cast<std::size_t>(Pattern::NotRounding) + 1);
  return kNames.at(static_cast<std::size_t>(pattern));
}

bool detail::is_among_worst(const std::vector<WrongElement>& worst, double budget_used) {
  return std::ssize(worst) < Fault::kListed || worst.back().budget_used < budget_used;
}

void detail::keep_if_among_worst(std::vector<WrongElement>& worst, WrongElement element) {
  const auto is_better = [&](const WrongElement& other) {
    return other.budget_used < element.budget_used;
  };
  const auto place = std::ranges::find_if(worst, is_better);
  worst.insert(place, std::move(element));
  if (std::ssize(worst) > Fault::kListed) worst.pop_back();
}

FaultCollector::FaultCollector(std::string tensor, Shape shape, std::string quantity)
    : shape_(std::move(shape)) {
  fault_.tensor = std::move(tensor);
  fault_.quantity = std::move(quantity);
}

void FaultCollector::compare(Index position, double actual, double expected, double budget) {
  const double error = std::abs(actual - expected);
  if (error <= budget && std::isfinite(error)) return;
  ++fault_.count;
  const double used =
      std::isfinite(error) && budget > 0 ? error / budget : std::numeric_limits<double>::infinity();
  if (fault_.map.empty()) fault_.map = detail::ErrorMap(shape_);
  fault_.map.add(position, used);
  if (!detail::is_among_worst(fault_.worst, used)) return;
  detail::keep_if_among_worst(fault_.worst, {shape_.coordinates(position), actual, expected, used});
}

Fault FaultCollector::fault(const std::string& what) const {
  Fault fault = fault_;
  fault.map.pass_the_rest();
  fault.description =
      fmt::format("{} of {} {}", fault.count, detail::count_of(shape_.size(), "element"), what);
  return fault;
}

}  // namespace gradcheck
