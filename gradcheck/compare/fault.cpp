#include <algorithm>
#include <cmath>
#include <limits>

#include <gradcheck/compare/fault.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck {

FaultCollector::FaultCollector(std::string input, Shape shape) : shape_(std::move(shape)) {
  fault_.input = std::move(input);
}

void FaultCollector::compare(Index position, double actual, double expected, double budget) {
  const double error = std::abs(actual - expected);
  if (error <= budget && std::isfinite(error)) return;
  ++fault_.count;
  const double used =
      std::isfinite(error) && budget > 0 ? error / budget : std::numeric_limits<double>::infinity();
  std::vector<WrongElement>& worst = fault_.worst;
  const auto place =
      std::ranges::find_if(worst, [&](const auto& e) { return e.budget_used < used; });
  if (place - worst.begin() == Fault::kListed) return;
  worst.insert(place, {shape_.coordinates(position), actual, expected, used});
  if (std::ssize(worst) > Fault::kListed) worst.pop_back();
}

Fault FaultCollector::fault(const std::string& what) const {
  Fault fault = fault_;
  fault.description =
      fmt::format("{} of {} {}", fault.count, detail::count_of(shape_.size(), "element"), what);
  return fault;
}

}  // namespace gradcheck
