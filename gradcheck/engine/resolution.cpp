#include <cmath>

#include <gradcheck/engine/resolution.hpp>
#include <gradcheck/engine/statistics.hpp>

namespace gradcheck::detail {

Resolution::Resolution(const Subject& subject, const Screening& screening) {
  const double typical = subject.model.scale().typical;
  std::vector<double> measured_budgets;
  for (const Measured& measured : screening.elements) {
    const Estimate& truth = measured.truth;
    const double size = std::max(std::abs(truth.value), truth.terms);
    const double length = pass::yardstick(typical, size);
    // A large element is taken to be as ill-conditioned as a typical one.
    const double sensitivity = subject.model.scale().condition * size;
    const double allowed = subject.budget(measured, sensitivity).conclusive;
    measured_budgets.push_back(allowed / length);
    if (truth.kink) continue;
    const double certain = std::abs(measured.kernel - truth.value) - truth.error;
    if (certain > 0) budget_used = std::max(budget_used, std::min(1.0, certain / allowed));
    differences = std::max(differences, 2 * truth.error / length);
    // An error that an element's own conditioning excused was not caught.
    excused = std::max(excused, std::min(1.0, std::abs(measured.kernel - truth.value) / length));
  }
  if (screening.is_by_element()) {
    budget = largest_ordinary(measured_budgets);
    return;
  }

  const DeviceArray<double> budgets = subject.executor().make(subject.variable.size());
  subject.executor().for_each(
      budgets.size(), pass::RelativeBudgets{subject.model.rule(), subject.kernel.data(),
                                            most_terms(screening.elements), budgets.data()});
  budget = largest_ordinary(budgets);
  budget = std::max(budget, screening.tie_budget);
  for (const Reading& reading : screening.readings) {
    if (reading.truth.kink) continue;
    // A fault has to cancel its own group's residual, and then outweigh another's.
    const double needed = 2 * std::abs(reading.residual()) + reading.truth.error;
    groups = std::max(groups, needed / reading.yardstick(typical));
  }
}

}  // namespace gradcheck::detail
