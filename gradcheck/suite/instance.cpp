#include <algorithm>
#include <cmath>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/footprint.hpp>
#include <gradcheck/engine/truth/probe_site.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/suite/golden_checks.hpp>
#include <gradcheck/suite/instance.hpp>
#include <gradcheck/suite/naming_op.hpp>

namespace gradcheck::detail {
namespace {

// Refuses a case that fits on none of its devices. One that fits on some is inconclusive on the
// rest.
void require_fits_in_memory(const Signature& signature, const GradientTestCase& test_case) {
  Device lightest = Device::cpu();
  for (const Device device : test_case.device() ? std::vector{*test_case.device()}
                                                : signature.op.devices(signature.dtype)) {
    const Device site = first_probe_device(signature, test_case.config(), device);
    if (!site.is_cpu() && (test_case.device() || !site.why_unavailable())) lightest = site;
  }
  // These two take no differences, as long as the runs that they compare agree.
  std::vector<GradientProperty> light = GradientProperty::defaults();
  light.insert(light.end(), {GradientProperty::LayoutInvariance, GradientProperty::Determinism});
  const bool is_light = std::ranges::all_of(
      test_case.properties(),
      [&](const GradientProperty& each) { return std::ranges::count(light, each) > 0; });
  if (const auto why = why_too_large(signature, test_case.config(), lightest,
                                     is_light ? Work::JointCheck : Work::Examination))
    throw Error(*why);
}

Tensor in_real_form(const Tensor& given, const Slot& slot) {
  return slot.is_complex ? given.parts() : given;
}

Tensor convert_given(const Tensor& given, DType dtype) {
  Tensor converted = given.to(dtype);
  const std::vector<double> before = given.values();
  const std::vector<double> after = converted.values();
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (dtype == DType::I64 && std::abs(before[i]) >= 0x1p53) {
      throw_error("expected integers below 2^53, which a reference reads exactly, got {}",
                  before[i]);
    }
    // A huge negative value is a mask, and means the same as minus infinity.
    if (std::isfinite(before[i]) && after[i] == HUGE_VAL) {
      throw_error("the value {} overflows {}", before[i], to_string(dtype));
    }
  }
  return converted;
}

// An instance never writes to its inputs, so it shares those that need no conversion.
Tensor take_given(const std::shared_ptr<const Tensor>& given, const Slot& slot) {
  if (slot.is_complex || given->dtype() != slot.dtype || !is_float(slot.dtype))
    return convert_given(in_real_form(*given, slot), slot.dtype);
  const std::span<const std::byte> bytes = given->bytes();
  return {Bytes({given, const_cast<std::byte*>(bytes.data())}, bytes.size()), slot.dtype,
          slot.shape};
}

}  // namespace

Instance Instance::of(const GradientTestCase& test_case) {
  return naming_op(test_case.operation(), [&] {
    const Signature signature(
        test_case.operation(), test_case.dtype(), test_case.input_shapes(), test_case.attrs(),
        {test_case.input_dtypes_, test_case.output_dtypes_, test_case.gradient_dtypes_});
    require_fits_in_memory(signature, test_case);
    require_fit(test_case.spatial_checks(), signature);
    Instance instance{{signature, Random(test_case.seed())}};
    instance.take_inputs(test_case);
    instance.take_upstream(test_case);
    return instance;
  });
}

void Instance::take_inputs(const GradientTestCase& test_case) {
  for (int i = 0; i < std::ssize(signature.inputs); ++i) {
    const InputSlot& slot = signature.inputs[i];
    const auto given = test_case.inputs_.find(i);
    if (given != test_case.inputs_.end()) given_inputs.push_back(i);
    naming("input " + slot.name, [&] {
      inputs.push_back(given == test_case.inputs_.end() ? draw_input(i, random.stream("inputs"))
                                                        : take_given(given->second, slot));
      slot.domain.require_valid(inputs.back(), signature.input_shapes());
    });
  }
}

void Instance::take_upstream(const GradientTestCase& test_case) {
  upstream_is_given = test_case.upstream_ != nullptr;
  if (!upstream_is_given) {
    upstream = draw_upstream(random.stream("upstream"));
    return;
  }
  if (OpDefinition::of(signature.op).delegate) {
    upstream = *test_case.upstream_;  // Only the delegate knows the outputs.
    return;
  }
  const Index expected = std::ranges::count_if(signature.outputs, is_float, &Slot::dtype);
  if (std::ssize(*test_case.upstream_) != expected) {
    throw_error("expected {}, one per floating-point output, got {}",
                count_of(expected, "upstream gradient"), test_case.upstream_->size());
  }
  Index taken = 0;
  for (const Slot& output : signature.outputs) {
    if (!is_float(output.dtype)) {
      upstream.emplace_back(output.dtype, output.shape);
    } else {
      const Tensor& given = (*test_case.upstream_)[taken++];
      if (given.shape() != output.kernel_shape()) {
        throw_error("expected shape {} for the upstream gradient of {}, got {}",
                    to_string(output.kernel_shape()), output.name, to_string(given.shape()));
      }
      upstream.push_back(in_real_form(given, output).to(output.dtype));
      if (!upstream.back().non_finite_positions().empty()) {
        throw_error("the upstream gradient of {} is not finite in {}", output.name,
                    to_string(output.dtype));
      }
    }
  }
}

}  // namespace gradcheck::detail
