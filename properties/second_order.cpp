// The double backward kernel agrees with finite differences, for the inputs and for the upstream
// gradient.
#include <algorithm>

#include "properties/support/findings.hpp"

namespace gradcheck {
namespace {

PropertyResult check_second_order(CheckContext& context) {
  const GradientTestCase& test_case = context.test_case();
  if (!test_case.operation().double_backward(test_case.dtype(), context.device()))
    return PropertyResult::skipped(
        "there is no double backward kernel; see with_double_backward()");
  std::vector<Tensor> cotangents = context.draw_tangents(context.random().stream("SecondOrder"));
  bool moves = false;
  for (const int input : context.differentiable_inputs()) {
    cotangents[input] = cotangents[input].to(context.gradient_dtype(input));
    moves = moves || std::ranges::any_of(cotangents[input].values(),
                                         [](double value) { return value != 0; });
  }
  if (!moves) return PropertyResult::skipped("no element has a second derivative");

  const SecondGradients second = context.double_backward(cotangents);
  properties::Findings findings;
  findings.add(context.check_second_gradients(cotangents, second.of_inputs));
  // The gradient is linear in the upstream gradient, so this one is a JVP.
  PropertyResult of_upstream = context.check_tangents(cotangents, second.of_upstream);
  for (Fault& fault : of_upstream.faults) fault.quantity = "gradient of the upstream gradient";
  findings.add(std::move(of_upstream));
  return findings.result();
}

}  // namespace

constinit const GradientProperty GradientProperty::SecondOrder(BuiltIn{"SecondOrder",
                                                                       check_second_order});

}  // namespace gradcheck
