// The gradient is linear in the upstream gradient: g(v) = g(a) + g(v - a), and g(-v/2) = -g(v)/2.
#include <algorithm>
#include <cmath>

#include <gradcheck/gradcheck.hpp>

namespace gradcheck {
namespace {

using Values = std::vector<double>;

// The gradients at an upstream gradient whose every element is `change(value, dtype, random)`.
template <class Change>
std::vector<Tensor> backward_with(CheckContext& context, Random random, const Change& change) {
  std::vector<Tensor> upstream = context.upstream();
  for (Index k = 0; k < std::ssize(upstream); ++k) {
    const DType dtype = upstream[k].dtype();
    if (!is_float(dtype)) continue;
    Values values = upstream[k].values();
    const Random of_output = random.stream(k);
    for (Index i = 0; i < std::ssize(values); ++i)
      values[i] = change(values[i], dtype, of_output.uniform(i));
    upstream[k] = Tensor(dtype, upstream[k].shape(), values);
  }
  return context.backward(upstream);
}

// An element that cancels by chance still carries the rounding of its terms. Random signs
// upstream show how large those are.
std::vector<Values> term_sizes(CheckContext& context, Random random) {
  constexpr Index kDraws = 4;
  std::vector<Values> sizes;
  for (const Tensor& gradient : context.gradients()) sizes.push_back(gradient.values());
  for (Index draw = 0; draw < kDraws; ++draw) {
    const auto gradients = backward_with(
        context, random.stream(draw), [](double v, DType, double r) { return r < 0.5 ? v : -v; });
    for (std::size_t input = 0; input < sizes.size(); ++input) {
      const Values values = gradients[input].values();
      for (std::size_t i = 0; i < values.size(); ++i) {
        if (std::isfinite(values[i]))
          sizes[input][i] = std::max(std::abs(sizes[input][i]), std::abs(values[i]));
      }
    }
  }
  return sizes;
}

PropertyResult check_linearity(CheckContext& context) {
  if (!context.has_gradient_elements())
    return PropertyResult::skipped("no gradient has any elements");
  const Random random = context.random().stream("Linearity");
  // With a between v/2 and v, the difference v - a is exact.
  const auto part = [](double v, DType dtype, double r) {
    return round_to(dtype, v * (1 + r) / 2);
  };
  const auto first = backward_with(context, random, part);
  const auto second = backward_with(
      context, random, [&](double v, DType dtype, double r) { return v - part(v, dtype, r); });
  const auto halved =
      backward_with(context, random, [](double v, DType, double) { return -v / 2; });
  const std::vector<Values> sizes = term_sizes(context, random.stream("signs"));

  std::vector<Fault> faults;
  bool overflows = false;
  for (const int input : context.differentiable_inputs()) {
    const Values whole = context.gradients()[input].values();
    const Values a = first[input].values();
    const Values b = second[input].values();
    const Values half = halved[input].values();
    FaultCollector additive(context.input_name(input), first[input].shape());
    FaultCollector homogeneous = additive;
    for (Index i = 0; i < std::ssize(whole); ++i) {
      if (std::isinf(whole[i])) {
        overflows = true;
        continue;
      }
      // Each side is within one budget of the truth.
      const double budget = 2 * context.error_budget(input, i, sizes[input][i]);
      additive.compare(i, whole[i], a[i] + b[i], budget);
      homogeneous.compare(i, half[i], -whole[i] / 2, budget / 2);
    }
    if (additive.found_any()) faults.push_back(additive.fault("where g(a + b) is not g(a) + g(b)"));
    if (homogeneous.found_any())
      faults.push_back(homogeneous.fault("where g(-v/2) is not -g(v)/2"));
  }
  if (overflows && faults.empty())
    return PropertyResult::inconclusive("a gradient is infinite; use smaller inputs");
  return PropertyResult::from_faults(faults);
}

}  // namespace

constinit const GradientProperty GradientProperty::Linearity(BuiltIn{"Linearity", check_linearity});

}  // namespace gradcheck
