// The JVP kernel agrees with finite differences, and with the backward kernel: v . (J t) is
// (J^T v) . t.
#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "properties/support/findings.hpp"

namespace gradcheck {
namespace {

bool has_infinity(const Tensor& tensor) {
  return std::ranges::any_of(tensor.values(), [](double value) { return std::isinf(value); });
}

PropertyResult check_against_backward(CheckContext& context, const std::vector<Tensor>& tangents,
                                      const std::vector<Tensor>& output_tangents) {
  double reverse = 0;
  double budget = 0;
  double relative_budget = 1;
  for (const int input : context.differentiable_inputs()) {
    for (Index i = 0; i < tangents[input].size(); ++i) {
      const double tangent = tangents[input].at(i);
      if (tangent == 0) continue;
      const double gradient = context.gradients()[input].at(i);
      const double own = context.failing_budget(input, i, gradient);
      reverse += gradient * tangent;
      budget = std::hypot(budget, own * tangent);
      relative_budget = std::min(relative_budget, own / std::abs(gradient));
    }
  }
  double forward = 0;
  for (std::size_t k = 0; k < output_tangents.size(); ++k) {
    for (Index j = 0; j < output_tangents[k].size(); ++j) {
      const double upstream = context.upstream()[k].at(j);
      if (upstream == 0) continue;
      const double tangent = output_tangents[k].at(j);
      const FloatFormat format = float_format(output_tangents[k].dtype());
      forward += upstream * tangent;
      budget = std::hypot(budget,
                          std::max(relative_budget, 8 * format.unit_roundoff) * upstream * tangent,
                          format.unit_roundoff * format.smallest_normal * upstream);
    }
  }
  if (std::abs(forward - reverse) <= 2 * budget) return PropertyResult::pass();
  // Whether it should be finite is judged element by element.
  if (!std::isfinite(forward) && std::ranges::any_of(output_tangents, has_infinity))
    return PropertyResult::inconclusive("a tangent overflows; use smaller inputs");
  return PropertyResult::fail(
      fmt::format("the two modes disagree: upstream . tangent is {:.9g} by the JVP kernel, and "
                  "{:.9g} by the backward kernel",
                  forward, reverse));
}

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
      findings.add(check_against_backward(context, tangents, output_tangents));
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
