// The gradient is linear in the upstream gradient: g(v) = g(a) + g(v - a), and g(-v/2) = -g(v)/2.
#include "properties/support/findings.hpp"

namespace gradcheck {
namespace {

/// The gradients at an upstream gradient whose every element is `change(value, dtype, random)`.
template <class Change>
std::vector<Tensor> backward_with(CheckContext& context, Random random, const Change& change) {
  std::vector<Tensor> upstream = context.upstream();
  for (Index k = 0; k < std::ssize(upstream); ++k) {
    const DType dtype = upstream[k].dtype();
    if (!is_float(dtype)) continue;
    std::vector<double> values = upstream[k].values();
    const Random of_output = random.stream(k);
    for (Index i = 0; i < std::ssize(values); ++i)
      values[i] = change(values[i], dtype, of_output.uniform(i));
    upstream[k] = Tensor(dtype, upstream[k].shape(), values);
  }
  return context.backward(upstream);
}

PropertyResult check_linearity(CheckContext& context) {
  if (!context.has_gradient_elements())
    return PropertyResult::skipped("no gradient has any elements");
  const Random random = context.random().stream("Linearity");
  // With a between v/2 and v, the difference v - a is exact.
  const auto part = [](double v, DType dtype, double r) {
    return round_to(dtype, v * (1 + r) / 2);
  };
  auto sums = backward_with(context, random, part);
  const auto second = backward_with(
      context, random, [&](double v, DType dtype, double r) { return v - part(v, dtype, r); });
  auto halved = backward_with(context, random, [](double v, DType, double) { return -v / 2; });

  const std::vector<int> inputs = context.differentiable_inputs();
  for (const int input : inputs) {
    sums[input] = properties::combination(1, sums[input], 1, second[input]);
    halved[input] = properties::combination(-1, halved[input], -1, halved[input]);
  }
  properties::Findings findings;
  findings.add(context.compare_gradients(context.gradients(), sums, inputs,
                                         "where g(a + b) is not g(a) + g(b)"));
  findings.add(context.compare_gradients(halved, context.gradients(), inputs,
                                         "where -2 g(-v/2) is not g(v)"));
  return findings.result();
}

}  // namespace

constinit const GradientProperty GradientProperty::Linearity(BuiltIn{"Linearity", check_linearity});

}  // namespace gradcheck
