#include <cmath>

#include <gradcheck/core/statistics.hpp>
#include <gradcheck/engine/resolution.hpp>

namespace gradcheck::detail {

Resolution::Resolution(const Subject& subject, const Screening& screening) {
  const double typical = subject.model.scale().typical;
  const auto yardstick = [&](double size) { return std::max(typical, 0.4 * size); };

  std::vector<double> budgets;
  const Index term_count = most_terms(screening.elements);
  for (const auto& [element, truth] : screening.elements) {
    const double length = yardstick(std::max(std::abs(truth.value), truth.terms));
    budgets.push_back(subject.model.budget(element, truth).conclusive / length);
    if (!truth.kink) differences = std::max(differences, 2 * truth.error / length);
  }

  if (!screening.is_exhaustive()) {
    budgets.clear();
    for (Index element = 0; element < subject.variable.size(); ++element) {
      budgets.push_back(subject.likely_budget(element, term_count) /
                        yardstick(std::abs(subject.kernel[element])));
    }
    for (const auto& of_probe : screening.readings) {
      for (const Reading& reading : of_probe) {
        // A fault has to cancel its own group's residual, and then outweigh another's. Weights
        // have already brought large elements down to the typical size.
        const double needed = 2 * std::abs(reading.residual()) + reading.truth.error;
        const double size = reading.truth.terms / std::max(reading.norm, 1.0);
        groups = std::max(groups, needed / yardstick(size));
      }
    }
  }
  // A few saturated elements, whose budget is set by the rounding of their output, do not count.
  budget = std::min(quantile(budgets, 1), 2 * quantile(budgets, 0.9));
}

}  // namespace gradcheck::detail
