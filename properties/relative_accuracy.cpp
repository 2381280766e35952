// Each element is accurate relative to its own size, in the tails and at the extremes too.
#include <algorithm>
#include <cmath>

#include "properties/support/findings.hpp"

namespace gradcheck {
namespace {

using Inputs = std::vector<Tensor>;

/// With `change(position, value)` for each element where that is inside the domain.
template <class Change>
Tensor changed(const Tensor& tensor, const Domain& domain, const Change& change) {
  if (!domain.is_free()) return tensor;
  std::vector<double> values = tensor.values();
  for (Index i = 0; i < tensor.size(); ++i) {
    const double value = round_to(tensor.dtype(), change(i, values[i]));
    if (domain.has_inside(value)) values[i] = value;
  }
  return {tensor.dtype(), tensor.shape(), values};
}

// Whether each output depends only on the inputs at its own position.
bool is_elementwise(CheckContext& context) {
  const Random random = context.random().stream("elementwise");
  const auto stays = [&](Index i) { return random.sign(i) > 0; };
  Inputs inputs = context.inputs();
  const Shape& shape = context.outputs()[0].shape();
  for (const int input : context.differentiable_inputs()) {
    if (inputs[input].shape() != shape) return false;
    const Tensor fresh = context.draw_input(input, random);
    inputs[input] = changed(inputs[input], context.domain(input),
                            [&](Index i, double value) { return stays(i) ? value : fresh.at(i); });
  }
  const std::optional<Inputs> before = context.true_outputs(context.inputs());
  const std::optional<Inputs> after = context.true_outputs(inputs);
  for (std::size_t k = 0; before && k < before->size(); ++k) {
    if ((*before)[k].shape() != shape) return false;
    for (Index i = 0; i < shape.size(); ++i) {
      if (stays(i) && (*before)[k].at(i) != (*after)[k].at(i)) return false;
    }
  }
  return true;
}

// A third each: where exponentials saturate, near zero, and anywhere in the dtype's range.
double extreme_value(DType dtype, Random random, Index i) {
  const FloatFormat format = float_format(dtype);
  const std::array<std::pair<Index, Index>, 3> octaves{
      {{2, 7}, {-14, -3}, {std::ilogb(format.smallest_normal), std::ilogb(format.largest) - 1}}};
  const auto [lowest, highest] = octaves.at(i % 3);
  return random.sign(i) *
         std::ldexp(1 + random.uniform(i),
                    static_cast<int>(lowest + random.below(highest - lowest + 1, ~i)));
}

PropertyResult check_relative_accuracy(CheckContext& context) {
  if (!context.has_gradient_elements())
    return PropertyResult::skipped("no gradient has any elements");
  properties::Findings findings;
  const auto check_at = [&](const Inputs& inputs, const std::string& circumstance) {
    PropertyResult part = context.check_relative_accuracy(inputs);
    for (Fault& fault : part.faults) properties::name_worst_input(context, inputs, fault);
    findings.add(std::move(part), circumstance);
  };
  check_at(context.inputs(), "");
  if (findings.result().verdict > Verdict::Pass) return findings.result();

  if (is_elementwise(context)) {
    for (const int input : context.differentiable_inputs()) {
      Inputs inputs = context.inputs();
      const Random random = context.random().stream("extremes").stream(input);
      inputs[input] = changed(inputs[input], context.domain(input), [&](Index i, double) {
        return extreme_value(inputs[input].dtype(), random, i);
      });
      check_at(inputs, "with extreme values of " + context.input_name(input));
    }
  } else {
    // Extremes would overflow sums that every kernel takes in its own precision.
    Inputs inputs = context.inputs();
    const int input = context.differentiable_inputs().front();
    inputs[input] = changed(inputs[input], context.domain(input),
                            [](Index, double value) { return 8 * value; });
    if (inputs != context.inputs())
      check_at(inputs, "with " + context.input_name(input) + " times 8");
  }
  PropertyResult result = findings.result();
  if (result.verdict != Verdict::Skipped) return result;
  return PropertyResult::skipped("every element lies on a kink, or beyond the dtype's range");
}

}  // namespace

constinit const GradientProperty GradientProperty::RelativeAccuracy(BuiltIn{
    "RelativeAccuracy", check_relative_accuracy});

}  // namespace gradcheck
