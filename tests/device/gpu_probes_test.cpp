// The engine's passes on the device, against the same on the host.
#include <algorithm>
#include <array>

#include <gradcheck/device/buffer.hpp>
#include <gradcheck/engine/statistics.hpp>

#include "tests/support/gpu_testing.hpp"
#include "tests/support/reports.hpp"

namespace gradcheck::testing {
namespace {

// Gives what the device found, having checked that the host finds the same.
Result run_both_ways(const GradientTestCase& test_case,
                     GradientCheckConfig config = {.groups = 4}) {
  const Result on_device = test_case.with_config(config).run();
  config.probe_on_host = true;
  const Result on_host = test_case.with_config(config).run();
  INFO(on_device << "\n" << on_host);
  CHECK(on_device.probe_device == gpu());
  CHECK(on_host.probe_device == Device::cpu());
  CHECK(on_device.verdict == on_host.verdict);
  // The two f64 functions round differently, which shows only in the differences' own error.
  if (test_case.dtype() != DType::F64) {
    CHECK(std::abs(on_device.resolution.value_or(1) / on_host.resolution.value_or(1) - 1) < 0.25);
  }
  return on_device;
}

TEST_CASE("every op's probes run on the device") {
  NEEDS_GPU();
  for (const std::string& name : Registry::builtin().op_names()) {
    const Op op = gpu_catalogue(name);
    // A quantiser's forward kernel does not have its slopes.
    if (!op.backward(DType::F64, gpu()) || name == "fake_quantize" || name == "quantized_linear")
      continue;
    const Example& example = op.examples().front();
    for (const DType dtype : {DType::F64, DType::BF16}) {
      CHECK_THAT(run_both_ways(gpu_case(op, dtype, example.shapes).with_attrs(example.attrs)),
                 Passes());
    }
  }
}

TEST_CASE("probes on the device name a wrong element, and find a bias") {
  NEEDS_GPU();
  const auto run = [](DType dtype, const Spoil& spoil) {
    return run_both_ways(gpu_case(spoiled(gpu_catalogue("softmax"), 0, spoil), dtype, {{3, 3000}}));
  };
  CHECK_THAT(run(DType::BF16, scaled_by(1)), Passes());
  CHECK(only_fault(run(DType::F32, off_by_rms(4321, 0.01))).worst.at(0).coordinates ==
        std::vector<Index>{1, 1321});
  CHECK_THAT(run(DType::BF16, scaled_by(1.01)), Fails("times the truth on average"));
  CHECK_THAT(run(DType::F32, [](Values& gradient) { gradient[77] = NAN; }), Fails("[0, 77]"));
}

TEST_CASE("probes on the device take each config, and leave strict f64 to the host") {
  NEEDS_GPU();
  const GradientTestCase test_case =
      gpu_case(gpu_catalogue("div"), DType::F32, {{3, 1, 17}, {5, 1}});
  CHECK_THAT(run_both_ways(test_case, {}), Passes());
  CHECK_THAT(run_both_ways(test_case, {.step = 1e-6, .stencil = Stencil::Backward}), Passes());
  const Result strict = gpu_case(gpu_catalogue("tanh"), DType::F64, {{9}})
                            .with_config(GradientCheckConfig::strict())
                            .run();
  CHECK_THAT(strict, Passes("probed on the host"));
  CHECK(strict.resolution < 1e-12);
}

TEST_CASE("probes on the device give the same report twice") {
  NEEDS_GPU();
  const auto report = [] {
    const Result result = gpu_case(gpu_catalogue("matmul"), DType::F32, {{3, 300}, {300, 200}})
                              .with_config({.groups = 2})
                              .run();
    return without_timings(to_json({result}));
  };
  CHECK(report() == report());
}

TEST_CASE("statistics are the same on the device") {
  NEEDS_GPU();
  const detail::Executor executor(gpu());
  for (const Index size : {0, 1, 127, 129, 40000}) {
    CAPTURE(size);
    const Random random(size);
    Values values(size);
    for (Index i = 0; i < size; ++i) {
      const std::array<double, 6> kinds{
          std::ldexp(random.normal(i), static_cast<int>(random.below(60, i)) - 30),
          0,
          NAN,
          -HUGE_VAL,
          5e-324,
          random.normal(i)};
      values[i] = kinds.at(i % kinds.size());
    }
    const detail::DeviceArray<double> array = executor.upload(values);
    for (const double fraction : {0.0, 0.1, 0.5, 1.0})
      CHECK(detail::quantile(array, fraction) == detail::quantile(values, fraction));
    CHECK(detail::bulk_magnitude(array) == detail::bulk_magnitude(values));
    CHECK(std::abs(detail::root_mean_square(array) - detail::root_mean_square(values)) <=
          1e-12 * detail::root_mean_square(values));
    CHECK(std::ranges::equal(detail::octaves_of(array), detail::octaves_of(values),
                             [](const auto& a, const auto& b) {
                               return a.exponent == b.exponent && a.count == b.count &&
                                      std::abs(a.sum - b.sum) <= 1e-12 * b.sum;
                             }));
  }
}

TEST_CASE("every dtype goes to the device and back, and widens there") {
  NEEDS_GPU();
  for (int number = 0; number <= static_cast<int>(DType::Bool); ++number) {
    const auto dtype = static_cast<DType>(number);
    const bool has_sign = dtype != DType::U8 && dtype != DType::Bool;
    const Tensor tensor(dtype, {4}, {1, 0, has_sign ? -100.0 : 1.0, is_float(dtype) ? 1e-7 : 0});
    CAPTURE(tensor);
    CHECK(detail::Buffer(gpu(), tensor, 0).contents() == tensor);
    CHECK(detail::Executor(gpu()).widen({&tensor, 1}).download() == tensor.values());
  }
  CHECK_THAT(error_of([] { detail::Buffer(gpu(), DType::F64, {Index{1} << 42}, 0); }),
             Mentions("cudaErrorMemoryAllocation"));
  CHECK(detail::Buffer(gpu(), DType::F32, {0}, 0).stray_writes() == 0);
}

}  // namespace
}  // namespace gradcheck::testing
