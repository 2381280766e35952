// The gradient is linear in the upstream gradient: g(v) = g(a) + g(v - a), and g(-v/2) = -g(v)/2.
#include <algorithm>
#include <functional>

#include "properties/support/agreement.hpp"

namespace gradcheck {
namespace {

using properties::backward_with;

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

  properties::Agreement agreement(context, random.stream("signs"));
  for (const int input : context.differentiable_inputs()) {
    const std::vector<double> whole = context.gradients()[input].values();
    std::vector<double> expected = first[input].values();
    std::ranges::transform(expected, second[input].values(), expected.begin(), std::plus());
    // Each side is within one budget of the truth.
    agreement.compare(input, whole, expected, 2, "where g(a + b) is not g(a) + g(b)");
    std::ranges::transform(whole, expected.begin(), [](double value) { return -value / 2; });
    agreement.compare(input, halved[input].values(), expected, 1, "where g(-v/2) is not -g(v)/2");
  }
  return agreement.result();
}

}  // namespace

constinit const GradientProperty GradientProperty::Linearity(BuiltIn{"Linearity", check_linearity});

}  // namespace gradcheck
