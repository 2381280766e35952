#include "properties/support/agreement.hpp"

#include <algorithm>
#include <cmath>

namespace gradcheck::properties {

// An element that cancels by chance still carries the rounding of its terms. Random signs upstream
// show how large those are.
void Agreement::measure_terms() {
  constexpr Index kDraws = 4;
  for (const Tensor& gradient : context_.gradients()) term_sizes_.push_back(gradient.values());
  for (Index draw = 0; draw < kDraws; ++draw) {
    const auto gradients = backward_with(
        context_, random_.stream(draw), [](double v, DType, double r) { return r < 0.5 ? v : -v; });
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
  if (term_sizes_.empty()) measure_terms();
  const std::string& name = context_.input_name(input);
  FaultCollector wrong(name, context_.inputs()[input].shape());
  FaultCollector doubtful = wrong;
  // An f64 kernel may be f32 inside. Its noise then shows in the resolution, and in no budget.
  const double noise = context_.gradient_dtype(input) == DType::F64
                           ? std::min(context_.check_gradients().resolution.value_or(0), 0x1p-12)
                           : 0;
  for (Index i = 0; i < std::ssize(actual); ++i) {
    const double size = std::max(std::abs(term_sizes_[input][i]), std::abs(expected[i]) / 2);
    if (std::isinf(size)) {
      doubt_ = "a gradient is infinite; use smaller inputs";
      continue;
    }
    const double passing =
        std::max(budgets * context_.passing_budget(input, i, size), noise * size);
    if (std::abs(actual[i] - expected[i]) <= passing) continue;
    doubtful.compare(i, actual[i], expected[i], passing);
    wrong.compare(i, actual[i], expected[i],
                  std::max(passing, budgets * context_.failing_budget(input, i, size)));
  }
  if (wrong.found_any()) {
    faults_.push_back(wrong.fault(what));
  } else if (doubtful.found_any()) {
    doubt_ = "gradient of " + name + ": " + doubtful.fault(what).description +
             ", but so ill-conditioned that rounding could explain it; use a wider dtype or other "
             "inputs";
  }
}

void Agreement::compare(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected,
                        const std::vector<int>& inputs, const std::string& what) {
  for (const int input : inputs) {
    if (actual[input] != expected[input])
      compare(input, actual[input].values(), expected[input].values(), 2, what);
  }
}

// Another order of summation is all that may differ, so the bound is a loose one.
void Agreement::compare_outputs(const std::vector<Tensor>& actual,
                                const std::vector<Tensor>& expected, const std::string& what) {
  for (int k = 0; k < std::ssize(actual); ++k) {
    if (actual[k] == expected[k]) continue;
    const DType dtype = actual[k].dtype();
    const std::vector<double> values = expected[k].values();
    // A low quantile, since masks may be most of the outputs.
    std::vector<double> sizes;
    for (const double value : values) {
      if (value != 0 && std::isfinite(value)) sizes.push_back(std::abs(value));
    }
    std::ranges::sort(sizes);
    const double typical =
        sizes.size() < 2 ? 1 : std::min(sizes.back(), 256 * sizes[sizes.size() / 64 + 1]);
    const double unit = is_float(dtype) ? std::max(16 * float_format(dtype).unit_roundoff,
                                                   dtype == DType::F64 ? 1e-9 : 0x1p-12)
                                        : 0;
    FaultCollector collector(context_.output_name(k), actual[k].shape(), "value");
    for (Index j = 0; j < actual[k].size(); ++j) {
      if (std::isfinite(values[j]))
        collector.compare(j, actual[k].at(j), values[j],
                          unit * std::max(typical, std::abs(values[j])));
      // Either run may just overflow, where the other just does not.
      if (std::isinf(values[j]) &&
          !(actual[k].at(j) / std::copysign(float_format(dtype).largest, values[j]) > 0.5))
        collector.compare(j, actual[k].at(j), values[j], 0);
    }
    if (collector.found_any()) faults_.push_back(collector.fault(what));
  }
}

PropertyResult Agreement::result() const {
  return faults_.empty() && !doubt_.empty() ? PropertyResult::inconclusive(doubt_)
                                            : PropertyResult::from_faults(faults_);
}

}  // namespace gradcheck::properties
