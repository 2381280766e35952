// The double backward kernel agrees with finite differences, for the inputs and for the upstream
// gradient.
#include "properties/support/findings.hpp"

namespace gradcheck {
namespace {

std::vector<Tensor> in_gradient_dtypes(const CheckContext& context, std::vector<Tensor> tangents) {
  for (const int input : context.differentiable_inputs())
    tangents[input] = tangents[input].to(context.gradient_dtype(input));
  return tangents;
}

PropertyResult check_of_upstream(CheckContext& context, const std::vector<Tensor>& cotangents,
                                 const SecondGradients& second) {
  PropertyResult result = context.check_upstream_gradients(cotangents, second.of_upstream);
  for (Fault& fault : result.faults) fault.quantity = "gradient of the upstream gradient";
  return result;
}

PropertyResult check_second_order(CheckContext& context) {
  const GradientTestCase& test_case = context.test_case();
  if (!test_case.operation().double_backward(test_case.dtype(), context.device()))
    return PropertyResult::skipped(
        "there is no double backward kernel; see with_double_backward()");
  const Random random = context.random().stream("SecondOrder");
  const std::vector<Tensor> cotangents = in_gradient_dtypes(context, context.draw_tangents(random));
  if (!properties::has_nonzero(cotangents))
    return PropertyResult::skipped("no element has a second derivative");

  const SecondGradients second = context.double_backward(cotangents);
  properties::Findings findings;
  findings.add(context.check_second_gradients(cotangents, second.of_inputs));
  findings.add(check_of_upstream(context, cotangents, second));
  // Other kinks at the same value may blur this one, so only a failure counts.
  if (const auto tangents = context.draw_tangents_through_ties(random)) {
    const std::vector<Tensor> tied = in_gradient_dtypes(context, *tangents);
    const PropertyResult part = check_of_upstream(context, tied, context.double_backward(tied));
    if (part.verdict == Verdict::Fail) findings.add(part, "with tied elements moving as one");
  }
  return findings.result();
}

}  // namespace

constinit const GradientProperty GradientProperty::SecondOrder(BuiltIn{"SecondOrder",
                                                                       check_second_order});

}  // namespace gradcheck
