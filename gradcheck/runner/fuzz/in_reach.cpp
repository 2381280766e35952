#include <algorithm>
#include <cmath>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/extremes.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/op/guarded_call.hpp>
#include <gradcheck/runner/fuzz/in_reach.hpp>
#include <gradcheck/suite/check_context.hpp>
#include <gradcheck/suite/instance.hpp>

namespace gradcheck::detail {
namespace {

constexpr std::size_t kMostExamined = 16;
constexpr std::string_view kUnsound = "the reference loses its accuracy at these values";

// In a case of up to this many inputs, every element may be what is left of terms that cancel, as
// p - 1 is for a sure label. Then none shows how large those terms were. In a larger case the
// allowance falls faster than a mean's gradient does.
constexpr double kLargestThatMayCancel = 256;
// In roundings. Large inputs make large terms. A truth of exactly 0 says nothing of the terms, and
// a near miss shows that the formula is right.
constexpr double kLeftByCancelling = 16;
constexpr double kLeftOfHiddenTerms = 1024;
constexpr double kNearMiss = 4;  // In budgets.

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

double largest_finite(const std::vector<Tensor>& tensors) {
  double largest = 0;
  for (const Tensor& tensor : tensors) {
    for (const double value : tensor.values())
      largest = std::max(largest, std::isfinite(value) ? std::abs(value) : 0);
  }
  return largest;
}

// At most 1. An op whose outputs are tiny at the usual inputs has no large terms.
double usual_gain(CheckContext& context) {
  double gain = 0;
  for (Index draw = 0; draw < 4; ++draw) {
    std::vector<Tensor> inputs = context.inputs();
    for (const int input : context.differentiable_inputs())
      inputs[input] = context.draw_input(input, context.random().stream(draw));
    gain = std::max(gain, largest_finite(context.true_outputs(inputs).value_or(context.outputs())));
  }
  return std::min(gain, 1.0);
}

// The resolution of a pass is one rounding, in the accumulator, of a term of the usual size.
PropertyResult check_reach(CheckContext& context) {
  PropertyResult result = PropertyResult::pass();
  try {
    if (auto why = unrepresentable_output(context)) return PropertyResult::inconclusive(*why);
    if (auto why = unrepresentable_gradient(context)) return PropertyResult::inconclusive(*why);
    context.check_gradients();
    const double unit = real_dtype(context.test_case().dtype()) == DType::F64 ? kF64Unit : kF32Unit;
    result.resolution = unit * largest_finite(context.upstream()) * usual_gain(context);
  } catch (const UnsoundReference&) {
    return PropertyResult::inconclusive(std::string(kUnsound));
  } catch (const std::exception&) {
    return result;  // Nothing is known that would excuse the kernel.
  }
  return result;
}

bool is_any_of(const PropertyResult& result, const std::vector<GradientProperty>& properties) {
  return std::ranges::count(properties, result.name, &GradientProperty::name) > 0;
}

bool is_first_gradient(const PropertyResult& result) {
  return is_any_of(result, {GradientProperty::NumericalConsistency, GradientProperty::Subgradient});
}

bool takes_differences(const PropertyResult& result) {
  return is_first_gradient(result) ||
         is_any_of(result, {GradientProperty::ChainRule, GradientProperty::ForwardMode,
                            GradientProperty::SecondOrder});
}

// A NaN needs no difference, and the engine asks Real about the elements of a first gradient. That
// cannot show how large the terms of an exact 0 were, so `term_rounding` bounds what they leave.
bool rests_on_double(const PropertyResult& property, bool has_real, double term_rounding) {
  return takes_differences(property) &&
         std::ranges::none_of(property.faults, [&](const Fault& fault) {
           if (fault.worst.empty()) return false;
           const WrongElement& worst = fault.worst[0];
           const bool is_remnant = worst.expected == 0 && std::abs(worst.actual) <= term_rounding;
           return std::isnan(worst.actual) ||
                  (has_real && is_first_gradient(property) && !is_remnant);
         });
}

bool is_left_by_cancelling(const PropertyResult& property, const Instance& instance,
                           double rounding) {
  const double share = std::min(
      1.0, kLargestThatMayCancel / static_cast<double>(total_size(instance.signature.inputs)));
  const double least = std::clamp(kLeftByCancelling * largest_finite(instance.inputs),
                                  kLeftByCancelling, kLeftOfHiddenTerms);
  const auto is_tiny = [&](const WrongElement& element) {
    const double roundings =
        element.expected == 0 || element.budget_used <= kNearMiss ? kLeftOfHiddenTerms : least;
    return std::abs(element.actual - element.expected) <= roundings * rounding * share * share;
  };
  return (takes_differences(property) ||
          is_any_of(property, {GradientProperty::ForwardConsistency})) &&
         !property.faults.empty() && std::ranges::all_of(property.faults, [&](const Fault& fault) {
           return !fault.worst.empty() && std::ranges::all_of(fault.worst, is_tiny);
         });
}

// Drops the failures that are in doubt. Says why if it dropped any.
std::string drop_doubtful(const GradientTestCase& test_case, double rounding,
                          std::vector<PropertyResult>& properties) {
  const Instance instance = Instance::of(test_case);
  const Index inputs = total_size(instance.signature.inputs);
  const bool is_extreme = std::ranges::any_of(instance.inputs, has_extreme_value, &Tensor::values);
  const bool has_real = OpDefinition::of(test_case.operation()).reference_in_real &&
                        test_case.config().precision != Precision::Double &&
                        inputs + total_size(instance.signature.outputs) <= kLargestCaseRetried;
  std::string why;
  std::erase_if(properties, [&](const PropertyResult& property) {
    if (property.verdict != Verdict::Fail) return false;
    if (is_extreme &&
        rests_on_double(property, has_real,
                        kLeftByCancelling * rounding * largest_finite(instance.inputs))) {
      why = "the inputs are too extreme for differences in double";
    } else if (is_left_by_cancelling(property, instance, rounding)) {
      why = "the errors are as small as the rounding of terms that cancel";
    } else {
      return false;
    }
    return true;
  });
  return why;
}

}  // namespace

const GradientProperty& in_reach() {
  static const GradientProperty property("InReach", check_reach);
  return property;
}

void excuse_if_out_of_reach(const GradientTestCase& test_case, bool has_harsh_inputs,
                            Result& result) {
  const auto is_about_memory = [](const PropertyResult& property) {
    return property.verdict == Verdict::Fail &&
           is_any_of(property,
                     {GradientProperty::BufferSafety, GradientProperty::ShapeConsistency});
  };
  if (std::ranges::any_of(result.properties, is_about_memory)) return;
  const std::vector<PropertyResult> found =
      test_case.with_only_properties({in_reach()}).run().properties;
  const auto reach = std::ranges::find(found, in_reach().name(), &PropertyResult::name);
  if (reach == found.end() || (reach->message == kUnsound && !has_harsh_inputs)) return;
  std::string why;
  if (reach->verdict == Verdict::Inconclusive) {
    why = reach->message;
    result.properties.clear();
  } else {
    why = drop_doubtful(test_case, reach->resolution.value_or(0), result.properties);
  }
  const auto fails = [](const PropertyResult& property) {
    return property.verdict >= Verdict::Fail;
  };
  if (why.empty() || std::ranges::any_of(result.properties, fails)) return;
  result.verdict = Verdict::Inconclusive;
  result.message = why;
  result.fuzz = FuzzRecord{.cases = 1, .excused = 1};
}

}  // namespace gradcheck::detail
