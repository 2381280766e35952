// Outputs and gradients hold no NaN or infinity where the true value is finite.
#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "properties/support/findings.hpp"

namespace gradcheck {
namespace {

// Within a sixteenth of the largest value, rounding may overflow.
bool fits(double truth, DType dtype) {
  return std::abs(truth) < float_format(dtype).safely_below_largest();
}

void check_outputs(CheckContext& context, properties::Findings& findings) {
  std::optional<std::vector<Tensor>> truth;
  for (std::size_t k = 0; k < context.outputs().size(); ++k) {
    const Tensor& output = context.outputs()[k];
    for (const Index i : output.non_finite_positions()) {
      if (!truth) truth = context.true_outputs(context.inputs());
      if (truth && !fits((*truth)[k].at(i), output.dtype())) continue;
      const std::string found =
          fmt::format("the forward kernel gives {} at [{}] of output {}", output.at(i),
                      fmt::join(output.shape().coordinates(i), ", "), k);
      findings.add(
          std::isinf(output.at(i)) && context.check_outputs().reason == "gradient_overflows"
              ? PropertyResult::inconclusive(found + ", as an error within its budget could")
              : PropertyResult::fail(found));
      break;
    }
  }
}

void check_gradient(CheckContext& context, int input, properties::Findings& findings) {
  const Tensor& gradient = context.gradients()[input];
  const std::vector<Index> positions = gradient.non_finite_positions();
  if (positions.empty()) return;
  const Index count = std::ssize(positions);
  const Index unwritten =
      std::ranges::count_if(positions, [&](Index i) { return context.is_unwritten(input, i); });
  const std::string description =
      fmt::format("{} of {} not finite, from [{}]", count, gradient.size(),
                  fmt::join(gradient.shape().coordinates(positions.front()), ", "));

  if (unwritten > 0 || !context.true_outputs(context.inputs()) ||
      std::ranges::count(context.check_gradients().faults, context.input_name(input),
                         &Fault::tensor) > 0) {
    findings.add(PropertyResult::from_faults({{context.input_name(input), description, count}}));
  } else {
    findings.add(PropertyResult::inconclusive(
        fmt::format("gradient of {}: {}, where the true gradient may overflow or not exist; give "
                    "the input a domain that leaves those values out",
                    context.input_name(input), description)));
  }
}

PropertyResult check_finiteness(CheckContext& context) {
  properties::Findings findings;
  findings.add(context.has_gradient_elements()
                   ? PropertyResult::pass()
                   : PropertyResult::skipped("no gradient has any elements"));
  if (context.has_finite_results()) return findings.result();
  check_outputs(context, findings);
  for (const int input : context.differentiable_inputs()) check_gradient(context, input, findings);
  return findings.result();
}

}  // namespace

constinit const GradientProperty GradientProperty::Finiteness(BuiltIn{"Finiteness",
                                                                      check_finiteness});

}  // namespace gradcheck
