// The JVP kernel agrees with finite differences, and with the backward kernel: v . (J t) is
// (J^T v) . t.
#include "properties/support/findings.hpp"

namespace gradcheck {
namespace {

PropertyResult check_forward_mode(CheckContext& context) {
  const GradientTestCase& test_case = context.test_case();
  if (!test_case.operation().jvp(test_case.dtype(), context.device()))
    return PropertyResult::skipped("there is no JVP kernel; see with_jvp()");
  if (!context.has_gradient_elements())
    return PropertyResult::skipped("no gradient has any elements");
  const std::vector<Tensor> tangents =
      context.draw_tangents(context.random().stream("ForwardMode"));
  properties::Findings findings;
  const bool moves = properties::has_nonzero(tangents);
  if (moves) {
    const std::vector<Tensor> output_tangents = context.jvp(tangents);
    findings.add(context.check_tangents(tangents, output_tangents));
    if (test_case.operation().backward(test_case.dtype(), context.device()))
      findings.add(context.compare_modes(tangents, output_tangents));
  }
  // Other kinks at the same value may blur this one, so only a failure counts.
  if (const auto tied =
          context.draw_tangents_through_ties(context.random().stream("ForwardMode"))) {
    const PropertyResult part = context.check_tangents(*tied, context.jvp(*tied));
    if (part.verdict == Verdict::Fail || (!moves && part.verdict == Verdict::Pass))
      findings.add(part, "with tied elements moving as one");
  }
  if (findings.result().verdict == Verdict::Skipped && !moves)
    return PropertyResult::skipped(
        "every element lies on a kink or an edge, so no tangent is judged");
  return findings.result();
}

}  // namespace

constinit const GradientProperty GradientProperty::ForwardMode(BuiltIn{"ForwardMode",
                                                                       check_forward_mode});

}  // namespace gradcheck
