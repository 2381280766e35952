#include <algorithm>
#include <cmath>

#include <gradcheck/core/text.hpp>
#include <gradcheck/op/guarded_call.hpp>
#include <gradcheck/runner/fuzz/in_reach.hpp>
#include <gradcheck/suite/check_context.hpp>

namespace gradcheck::detail {
namespace {

constexpr std::size_t kMostExamined = 16;
constexpr std::string_view kUnsound = "the reference loses its accuracy at these values";

bool fits(double truth, DType dtype) { return std::abs(truth) <= float_format(dtype).largest; }

std::optional<std::string> unrepresentable_output(CheckContext& context) {
  const std::optional<std::vector<Tensor>> truth = context.true_outputs(context.inputs());
  for (int k = 0; truth && k < std::ssize(*truth); ++k) {
    const DType dtype = context.outputs()[k].dtype();
    for (const double value : (*truth)[k].values()) {
      if (is_float(dtype) && !fits(value, dtype))
        return fmt::format("the true {} holds {:g}, which is not finite in {}",
                           context.output_name(k), value, to_string(dtype));
    }
  }
  return std::nullopt;
}

// One element that overflows can spoil the others, which are computed from the same terms.
std::optional<std::string> unrepresentable_gradient(CheckContext& context) {
  for (const int input : context.differentiable_inputs()) {
    std::vector<Index> positions = context.gradients()[input].non_finite_positions();
    positions.resize(std::min(positions.size(), kMostExamined));
    for (const std::optional<double>& truth : context.true_gradient(input, positions)) {
      if (truth && !fits(*truth, context.gradient_dtype(input)))
        return fmt::format("the true gradient of {} holds {:g}, which is not finite in {}",
                           context.input_name(input), *truth,
                           to_string(context.gradient_dtype(input)));
    }
  }
  return std::nullopt;
}

PropertyResult check_reach(CheckContext& context) {
  try {
    if (auto why = unrepresentable_output(context)) return PropertyResult::inconclusive(*why);
    if (auto why = unrepresentable_gradient(context)) return PropertyResult::inconclusive(*why);
    context.check_gradients();
    return PropertyResult::pass();
  } catch (const UnsoundReference&) {
    return PropertyResult::inconclusive(std::string(kUnsound));
  } catch (const std::exception&) {
    return PropertyResult::pass();  // Nothing is known that would excuse the kernel.
  }
}

// No value excuses these.
bool is_about_memory(const PropertyResult& property) {
  return property.verdict == Verdict::Fail &&
         (property.name == GradientProperty::BufferSafety.name() ||
          property.name == GradientProperty::ShapeConsistency.name());
}

}  // namespace

const GradientProperty& in_reach() {
  static const GradientProperty property("InReach", check_reach);
  return property;
}

void excuse_if_out_of_reach(const GradientTestCase& test_case, bool has_harsh_inputs,
                            Result& result) {
  if (std::ranges::any_of(result.properties, is_about_memory)) return;
  for (const PropertyResult& reach : test_case.with_properties({in_reach()}).run().properties) {
    if (reach.name != in_reach().name() || reach.verdict != Verdict::Inconclusive) continue;
    if (reach.message == kUnsound && !has_harsh_inputs) return;
    result.verdict = Verdict::Inconclusive;
    result.message = reach.message;
    result.properties.clear();
  }
}

}  // namespace gradcheck::detail
