#include "properties/support/agreement.hpp"

#include <algorithm>
#include <cmath>

namespace gradcheck::properties {

// An element that cancels by chance still carries the rounding of its terms. Random signs upstream
// show how large those are.
Agreement::Agreement(CheckContext& context, Random random) : context_(context) {
  constexpr Index kDraws = 4;
  for (const Tensor& gradient : context.gradients()) term_sizes_.push_back(gradient.values());
  for (Index draw = 0; draw < kDraws; ++draw) {
    const auto gradients = backward_with(
        context, random.stream(draw), [](double v, DType, double r) { return r < 0.5 ? v : -v; });
    for (std::size_t input = 0; input < term_sizes_.size(); ++input) {
      std::vector<double>& sizes = term_sizes_[input];
      const std::vector<double> values = gradients[input].values();
      for (std::size_t i = 0; i < values.size(); ++i) {
        if (std::isfinite(values[i])) sizes[i] = std::max(std::abs(sizes[i]), std::abs(values[i]));
      }
    }
  }
}

void Agreement::compare(int input, const std::vector<double>& actual,
                        const std::vector<double>& expected, double budgets,
                        const std::string& what) {
  const std::string& name = context_.input_name(input);
  FaultCollector wrong(name, context_.inputs()[input].shape());
  FaultCollector doubtful = wrong;
  for (Index i = 0; i < std::ssize(actual); ++i) {
    const double size = term_sizes_[input][i];
    if (std::isinf(size)) {
      doubt_ = "a gradient is infinite; use smaller inputs";
      continue;
    }
    const double passing = budgets * context_.passing_budget(input, i, size);
    if (std::abs(actual[i] - expected[i]) <= passing) continue;
    doubtful.compare(i, actual[i], expected[i], passing);
    wrong.compare(i, actual[i], expected[i], budgets * context_.error_budget(input, i, size));
  }
  if (wrong.found_any()) {
    faults_.push_back(wrong.fault(what));
  } else if (doubtful.found_any()) {
    doubt_ = "gradient of " + name + ": " + doubtful.fault(what).description +
             ", but so ill-conditioned that rounding could explain it; use a wider dtype or other "
             "inputs";
  }
}

PropertyResult Agreement::result() const {
  return faults_.empty() && !doubt_.empty() ? PropertyResult::inconclusive(doubt_)
                                            : PropertyResult::from_faults(faults_);
}

}  // namespace gradcheck::properties
