#include <algorithm>
#include <cmath>

#include <gradcheck/core/parallel.hpp>
#include <gradcheck/device/host_memory.hpp>
#include <gradcheck/suite/instance.hpp>
#include <gradcheck/suite/naming_op.hpp>

namespace gradcheck::detail {
namespace {

// The engine's peak per element of the inputs and outputs, from an elementwise op, which needs
// most.
constexpr double kBytesPerElement = 280;
constexpr double kBytesPerElementAndThread = 24;

void require_fits_in_memory(const Signature& signature, const GradientCheckConfig& config) {
  double elements = 0;
  const auto count = [&](const auto& slots) {
    for (const Slot& slot : slots) elements += static_cast<double>(slot.shape.size());
  };
  count(signature.inputs);
  count(signature.outputs);
  count(signature.saved);
  const double needed =
      elements * (kBytesPerElement + kBytesPerElementAndThread * thread_count(config.threads));
  if (const double limit = host_memory_limit(); needed > limit) {
    throw_error("shapes {} need about {:.3g} GiB of memory to check, and there are {:.3g} GiB",
                format_shapes(signature.input_shapes()), needed * 0x1p-30, limit * 0x1p-30);
  }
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

// Magnitudes stay away from zero, where they would hide the elements that they multiply.
Tensor draw_upstream(const Slot& output, Random random) {
  std::vector<double> values(output.shape.size());
  for (Index i = 0; i < std::ssize(values); ++i)
    values[i] = random.sign(i) * (0.5 + random.uniform(i));
  return {output.dtype, output.shape, values};
}

}  // namespace

Instance Instance::of(const GradientTestCase& test_case) {
  return naming_op(test_case.operation(), [&] {
    const Signature signature(
        test_case.operation(), test_case.dtype(), test_case.input_shapes(), test_case.attrs(),
        {test_case.input_dtypes_, test_case.output_dtypes_, test_case.gradient_dtypes_});
    require_fits_in_memory(signature, test_case.config());
    Instance instance{signature, PreciseForward::of(signature), Random(test_case.seed())};
    instance.take_inputs(test_case);
    instance.take_upstream(test_case);
    return instance;
  });
}

Tensor Instance::draw_input(int input, Random source) const {
  const InputSlot& slot = signature.inputs.at(input);
  return slot.domain.generate(
      {slot.shape, slot.dtype, signature.input_shapes(), signature.attrs, source.stream(input)});
}

void Instance::take_inputs(const GradientTestCase& test_case) {
  for (int i = 0; i < std::ssize(signature.inputs); ++i) {
    const InputSlot& slot = signature.inputs[i];
    const auto given = test_case.inputs_.find(i);
    try {
      inputs.push_back(given == test_case.inputs_.end()
                           ? draw_input(i, random.stream("inputs"))
                           : convert_given(*given->second, slot.dtype));
      slot.domain.require_valid(inputs.back(), signature.input_shapes());
    } catch (const Error& error) {
      throw_error("input {}: {}", slot.name, error.what());
    }
  }
}

void Instance::take_upstream(const GradientTestCase& test_case) {
  upstream_is_given = test_case.upstream_ != nullptr;
  const Index expected = std::ranges::count_if(signature.outputs, is_float, &Slot::dtype);
  if (upstream_is_given && std::ssize(*test_case.upstream_) != expected) {
    throw_error("expected {}, one per floating-point output, got {}",
                count_of(expected, "upstream gradient"), test_case.upstream_->size());
  }
  Index taken = 0;
  for (const Slot& output : signature.outputs) {
    if (!is_float(output.dtype)) {
      upstream.emplace_back(output.dtype, output.shape);
    } else if (!upstream_is_given) {
      upstream.push_back(draw_upstream(output, random.stream("upstream").stream(taken++)));
    } else {
      const Tensor& given = (*test_case.upstream_)[taken++];
      if (given.shape() != output.shape) {
        throw_error("expected shape {} for the upstream gradient of {}, got {}",
                    to_string(output.shape), output.name, to_string(given.shape()));
      }
      upstream.push_back(given.to(output.dtype));
      if (!std::ranges::all_of(upstream.back().values(),
                               [](double v) { return std::isfinite(v); })) {
        throw_error("the upstream gradient of {} is not finite in {}", output.name,
                    to_string(output.dtype));
      }
    }
  }
}

}  // namespace gradcheck::detail
