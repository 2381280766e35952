#include <algorithm>
#include <cmath>

#include <gradcheck/core/elements.hpp>
#include <gradcheck/suite/other_upstreams.hpp>

namespace gradcheck::detail {
namespace {

// In a shorter block, such a term is a quarter of an element or more.
constexpr Index kLeastBlock = 16;
// A part of the term should show too.
constexpr double kMargin = 8;
// Long enough for a forward that is f32 inside. Curvature then costs far less than kSuspect.
constexpr double kStep = 0x1p-14;
// Of the sum of the gradient's magnitudes along the direction: 8 roundings of bf16.
constexpr double kSuspect = 1.0 / 32;

double sign_of(double value) { return value > 0 ? 1 : value < 0 ? -1 : 0; }

// The sign of y brings out a projection on y. That of the Jacobian's diagonal, which the first
// gradient shows, brings out a mean.
std::vector<Tensor> aligned_upstream(const CheckContext& context, int input) {
  std::vector<Tensor> aligned = context.upstream();
  const std::vector<double> gradient = context.gradients()[input].values();
  for (std::size_t k = 0; k < aligned.size(); ++k) {
    if (!is_float(aligned[k].dtype()) || aligned[k].size() != std::ssize(gradient)) continue;
    const std::vector<double> v = aligned[k].values();
    const std::vector<double> y = context.outputs()[k].values();
    aligned[k] = tabulate(aligned[k].dtype(), aligned[k].shape(), [&](Index i) {
      return std::abs(v[i]) * (sign_of(y[i]) + sign_of(gradient[i] * v[i])) / 2 + v[i] / 4;
    });
  }
  return aligned;
}

// Such terms are what keeps the outputs from following a scaling or a shift of the input. So one
// difference along each tells whether a full check is worth its evaluations.
bool is_suspect(CheckContext& context, int input, const std::vector<Tensor>& upstream,
                const Tensor& gradient, const std::vector<double>& true_outputs) {
  const Tensor& x = context.inputs()[input];
  std::vector<Tensor> moved = context.inputs();
  double mean_size = 0;
  for (const double value : x.values()) mean_size += std::isfinite(value) ? std::abs(value) : 0;
  mean_size /= static_cast<double>(x.size());
  for (const bool is_shift : {false, true}) {
    moved[input] = tabulate(DType::F64, x.shape(), [&](Index i) {
      const double value = x.at(i) + kStep * (is_shift ? mean_size : -x.at(i));
      return context.domain(input).has_inside(value) ? value : x.at(i);
    });
    const std::optional<std::vector<Tensor>> outputs = context.true_outputs(moved);
    if (!outputs) return false;
    const auto finite = [](double term) { return std::isfinite(term) ? term : 0; };
    double error = 0;
    double size = 0;
    for (Index i = 0; i < x.size(); ++i) {
      const double term = finite(gradient.at(i) * (moved[input].at(i) - x.at(i)));
      error += term;
      size += std::abs(term);
    }
    auto before = true_outputs.begin();
    for (std::size_t k = 0; k < upstream.size(); ++k) {
      for (Index j = 0; j < upstream[k].size(); ++j)
        error -= finite(upstream[k].at(j) * ((*outputs)[k].at(j) - *before++));
    }
    if (std::abs(error) > kSuspect * size) return true;
  }
  return false;
}

}  // namespace

std::optional<PropertyResult> fail_with_aligned_upstream(CheckContext& context,
                                                         const PropertyResult& first,
                                                         const std::vector<Index>& block_sizes,
                                                         const TrueOutputs& true_outputs) {
  for (const int input : context.differentiable_inputs()) {
    const Index block = block_sizes[input];
    if (block < kLeastBlock || kMargin * first.resolution.value_or(1) * std::sqrt(block) < 1 ||
        context.domain(input).constraint() != Constraint::None)
      continue;
    const std::vector<Tensor> upstream = aligned_upstream(context, input);
    if (upstream == context.upstream()) continue;
    const std::vector<Tensor> gradients = context.backward(upstream);
    if (!is_suspect(context, input, upstream, gradients[input], true_outputs())) continue;
    PropertyResult result = context.check_gradients_at(context.inputs(), upstream, gradients);
    if (result.verdict != Verdict::Fail) continue;
    result.message =
        "it shows with an upstream gradient that follows the outputs; look for a missing or wrong "
        "sum over a row";
    return result;
  }
  return std::nullopt;
}

void name_ignored_upstream(CheckContext& context, PropertyResult& failure) {
  const std::vector<Tensor>& given = context.upstream();
  if (std::ranges::count_if(given, is_float, &Tensor::dtype) < 2) return;
  for (int output = 0; output < std::ssize(given); ++output) {
    if (!is_float(given[output].dtype())) continue;
    std::vector<Tensor> upstream = given;
    upstream[output] = Tensor(given[output].dtype(), given[output].shape());
    const std::vector<Tensor> gradients = context.backward(upstream);
    std::optional<PropertyResult> without;
    for (const int input : context.differentiable_inputs()) {
      const std::string& name = context.input_name(input);
      const auto fault = std::ranges::find(failure.faults, name, &Fault::tensor);
      if (fault == failure.faults.end() || fault->diagnosis ||
          gradients[input] != context.gradients()[input])
        continue;
      if (!without) without = context.check_gradients_at(context.inputs(), upstream, gradients);
      if (without->verdict != Verdict::Pass) break;
      fault->diagnosis = {Pattern::IgnoresUpstream,
                          "independent of the upstream gradient of " + context.output_name(output)};
    }
  }
}

}  // namespace gradcheck::detail
