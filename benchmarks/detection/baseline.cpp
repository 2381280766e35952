#include "benchmarks/detection/baseline.hpp"

#include <algorithm>
#include <cmath>

#include <gradcheck/engine/statistics.hpp>

#include "benchmarks/detection/selection.hpp"

namespace gradcheck::benchmark {
namespace {

/// Runs a case with one more property, which only looks.
Result run_and_look(const GradientTestCase& test_case,
                    const std::function<void(CheckContext&)>& look) {
  const auto check = [&](CheckContext& context) {
    look(context);
    return PropertyResult::skipped("");
  };
  return test_case.with_property(GradientProperty("Look", check)).run();
}

double upstream_sample(const CheckContext& context) {
  const Tensor& upstream = context.upstream().front();
  return upstream.size() > 0 ? upstream.at(0) : 1;
}

/// Per input and element, the root of the sum of the squares of its terms. With random signs on the
/// upstream gradient, that is the rms of the gradient.
std::vector<Values> terms_of(CheckContext& context, int draws) {
  std::vector<Values> terms(context.inputs().size());
  for (int draw = 0; draw < draws; ++draw) {
    std::vector<Tensor> upstream = context.upstream();
    for (Index k = 0; k < std::ssize(upstream); ++k) {
      const Random random = context.random().stream("terms").stream(draw).stream(k);
      Values values = upstream[k].values();
      for (Index i = 0; i < std::ssize(values); ++i) values[i] *= random.sign(i);
      upstream[k] = Tensor(upstream[k].dtype(), upstream[k].shape(), values);
    }
    const std::vector<Tensor> gradients = context.backward(upstream);
    for (const int input : context.differentiable_inputs()) {
      const Values values = gradients[input].values();
      terms[input].resize(values.size());
      for (std::size_t i = 0; i < values.size(); ++i) terms[input][i] += values[i] * values[i];
    }
  }
  for (Values& squares : terms) {
    for (double& value : squares) value = std::sqrt(value / draws);
  }
  return terms;
}

}  // namespace

Baseline::Baseline(const GradientTestCase& test_case) : test_case_(test_case) {
  result_ = run_and_look(test_case, [&](CheckContext& context) {
    // Each estimate is then good to about 9%, or 18% in a large case.
    reference_sizes_ = terms_of(context, context.inputs()[0].size() < 10'000 ? 64 : 16);
    gradients_.resize(reference_sizes_.size());
    upstream_sample_ = upstream_sample(context);
    for (const int input : context.differentiable_inputs()) {
      const Values& gradient = gradients_[input] = context.gradients()[input].values();
      Values& lengths = reference_sizes_[input];
      const double typical = detail::typical_magnitude(lengths);
      for (std::size_t i = 0; i < lengths.size(); ++i)
        lengths[i] = std::max({typical, 0.4 * lengths[i], 0.4 * std::abs(gradient[i])});
      if (!gradient.empty()) inputs_.push_back(input);
    }
  });
}

Baseline::Twin Baseline::run_twin(const Op& op, int input) const {
  double error = HUGE_VAL;
  Values errors;
  Result result = run_and_look(with_op(test_case_, op), [&](CheckContext& context) {
    const Values gradient = context.gradients()[input].values();
    const double scale = upstream_sample_ / upstream_sample(context);
    error = 0;
    errors.resize(gradient.size());
    for (std::size_t i = 0; i < gradient.size(); ++i) {
      const double difference = std::abs(gradient[i] * scale - gradients_[input][i]);
      if (difference == 0) continue;
      errors[i] = std::isnan(difference) ? HUGE_VAL : difference / reference_sizes_[input][i];
      error = std::max(error, errors[i]);
    }
  });
  return {std::move(result), error, std::move(errors)};
}

std::string Baseline::twin_name(int input, const std::string& fault) const {
  const std::vector<std::string> names = test_case_.operation().input_names();
  return result_.id + ", gradient of " +
         (input < std::ssize(names) ? names[input] : "input" + std::to_string(input)) + " " + fault;
}

}  // namespace gradcheck::benchmark
