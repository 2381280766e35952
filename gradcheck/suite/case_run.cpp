// Running a case.
#include <algorithm>
#include <chrono>
#include <future>

#include <gradcheck/compare/op_comparisons.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/device/backend.hpp>
#include <gradcheck/engine/evaluation_budget.hpp>
#include <gradcheck/engine/misshapen_gradient.hpp>
#include <gradcheck/engine/reason.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/op/guarded_call.hpp>
#include <gradcheck/suite/case_labels.hpp>
#include <gradcheck/suite/check_context.hpp>
#include <gradcheck/suite/delegate.hpp>
#include <gradcheck/suite/golden_checks.hpp>
#include <gradcheck/suite/instance.hpp>
#include <gradcheck/suite/jacobian.hpp>

namespace gradcheck {
namespace {

std::optional<std::string> why_skipped(const GradientTestCase& test_case,
                                       const detail::Signature& signature, Device device) {
  if (!test_case.operation().is_differentiable()) return "the op is not differentiable";
  if (auto why = detail::OpDefinition::of(test_case.operation()).why_unavailable(device))
    return why;
  const bool has_forward_mode =
      test_case.operation().jvp(test_case.dtype(), device) &&
      std::ranges::count(test_case.properties(), GradientProperty::ForwardMode) > 0;
  if (!test_case.operation().backward(test_case.dtype(), device) && !has_forward_mode) {
    return fmt::format("no {} backward kernel on {}", to_string(test_case.dtype()),
                       to_string(device));
  }
  if (std::ranges::none_of(signature.inputs, &detail::InputSlot::differentiable)) {
    return "no input gets a gradient";
  }
  if (test_case.properties().empty() && test_case.spatial_checks().empty())
    return "the case has no properties";
  return std::nullopt;
}

PropertyResult check_unless_exempt(const GradientProperty& property, CheckContext& context) {
  const auto& exemptions = context.test_case().operation().exemptions();
  const auto found = exemptions.find(property.name());
  if (found == exemptions.end()) return property.check(context);
  if (std::ranges::count(GradientProperty::defaults(), property) > 0)
    throw detail::OpFailure("no op can be exempt from a default property");
  return PropertyResult::skipped("exempt: " + found->second);
}

// What `check` throws becomes its verdict.
template <class Check>
PropertyResult outcome_of(const Check& check) {
  const auto error = [](std::string why) {
    return PropertyResult{.verdict = Verdict::Error, .message = std::move(why)};
  };
  try {
    return check();
  } catch (const detail::Undecidable& reason) {
    return {.message = reason.what(), .reason = to_string(reason.reason())};
  } catch (const detail::OutOfTime& reason) {
    return {.message = reason.what(), .reason = to_string(detail::Reason::TimeSpent)};
  } catch (const detail::UnsoundReference& failure) {
    return {.verdict = Verdict::Error,
            .message = failure.what(),
            .reason = to_string(detail::Reason::UnsoundReference)};
  } catch (const detail::MisshapenGradient& reason) {
    return PropertyResult::fail(reason.what());
  } catch (const detail::NoBackward& reason) {
    return PropertyResult::skipped(reason.what());
  } catch (const detail::OpFailure& failure) {
    return error(failure.what());
  } catch (const detail::DeviceError& failure) {
    return error(failure.what());
  } catch (const std::bad_alloc&) {
    return error("out of memory");
  } catch (const std::exception& exception) {
    return error(std::string("the property threw: ") + exception.what());
  } catch (...) {
    return error("the property threw something that is not a std::exception");
  }
}

// The case's properties, and then its comparisons with golden values in the form of properties.
std::vector<GradientProperty> checks_of(const GradientTestCase& test_case,
                                        const detail::Signature& signature) {
  std::vector<GradientProperty> checks = test_case.properties();
  const auto add = [&](const char* name, const auto& compare) {
    checks.emplace_back(name, [&signature, compare](CheckContext& context) {
      context.gradients();  // Ends the property if there are none to look at.
      const NamedTensors results = detail::named_results(signature, context.results());
      return detail::result_of(compare(NamedViews(results.begin(), results.end())));
    });
  };
  if (const auto& own = detail::OpDefinition::of(test_case.operation()).comparisons)
    add("Diff", own->of);
  if (test_case.spatial_checks().empty()) return checks;
  add("SpatialCheck", [&test_case](const NamedViews& results) {
    std::vector<Comparison> comparisons;
    for (const SpatialCheck& check : test_case.spatial_checks())
      comparisons.push_back(check.compare(results));
    return comparisons;
  });
  return checks;
}

}  // namespace

void GradientTestCase::require_valid() const { detail::Instance::of(*this); }

Result GradientTestCase::run_on(Device device, const detail::Instance& instance) const {
  const auto start = std::chrono::steady_clock::now();
  if (const auto& delegate = detail::OpDefinition::of(operation_).delegate;
      delegate && !why_skipped(*this, instance.signature, device))
    return delegate->check(*this, instance, detail::CaseLabels::blank_result(*this, device));
  // An id has a hash of the given tensors, which for large ones takes a good part of the time.
  constexpr Index kLongHash = Index{1} << 16;
  const bool has_long_hash =
      !inputs_.empty() && detail::total_size(instance.signature.inputs) > kLongHash;
  std::future<Result> blank =
      std::async(has_long_hash ? std::launch::async : std::launch::deferred,
                 [&] { return detail::CaseLabels::blank_result(*this, device); });
  CheckContext context(*this, instance, device);
  const PropertyResult kernels = outcome_of([&] {
    if (auto why = why_skipped(*this, instance.signature, device))
      return PropertyResult::skipped(*why);
    return PropertyResult::pass(context.run_kernels());
  });
  const bool ran = kernels.verdict == Verdict::Pass;
  std::vector<PropertyResult> outcomes;

  for (const GradientProperty& property : checks_of(*this, instance.signature)) {
    PropertyResult outcome =
        ran ? outcome_of([&] { return check_unless_exempt(property, context); })
            : PropertyResult::skipped("");
    outcome.name = property.name();
    outcomes.push_back(std::move(outcome));
  }
  Result result = blank.get();
  result.verdict = ran ? Verdict::Skipped : kernels.verdict;
  result.message =
      ran && !context.has_gradient_elements() ? "the gradients are empty" : kernels.message;
  result.properties = std::move(outcomes);
  for (const PropertyResult& outcome : result.properties) {
    result.verdict = graver(result.verdict, outcome.verdict);
    if (outcome.name != GradientProperty::NumericalConsistency.name()) continue;
    result.resolution = outcome.resolution;
    result.coarse_resolution = outcome.coarse_resolution;
    result.budget_used = outcome.budget_used;
  }
  // With no backward kernel, a right forward pass alone is no pass.
  if (ran && !operation_.backward(dtype_, device)) {
    const PropertyResult tangents = result.property("ForwardMode");
    result.resolution = tangents.resolution;
    if (result.passed()) result.verdict = tangents.verdict;
  }
  if (detail::OpDefinition::of(operation_).gives_jacobians)
    detail::word_for_jacobian(result, instance.upstream[0]);
  result.probe_device = context.probe_device();
  result.evaluations = context.evaluations();
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

std::vector<Result> GradientTestCase::run_on_each_device() const {
  const detail::Instance instance = detail::Instance::of(*this);
  const std::vector<Device> devices = detail::CaseLabels::devices(*this);
  std::vector<Result> results;
  results.reserve(devices.size());
  for (const Device device : devices) results.push_back(run_on(device, instance));
  return results;
}

Result GradientTestCase::run() const {
  return std::ranges::max(run_on_each_device(), is_less_grave, &Result::verdict);
}

}  // namespace gradcheck
