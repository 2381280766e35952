#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/evaluation_budget.hpp>

namespace gradcheck::detail {

void EvaluationBudget::spend(Index evaluations) {
  require_time();
  if (evaluations > remaining())
    throw Undecidable(Reason::EvaluationsSpent, count_of(used, "evaluation"));
  used += evaluations;
}

void EvaluationBudget::require_time() const {
  if (time_limit &&
      std::chrono::steady_clock::now() - start > std::chrono::duration<double>(*time_limit))
    throw OutOfTime(sentence(Reason::TimeSpent, count_of(used, "evaluation")));
}

}  // namespace gradcheck::detail
