#include <gradcheck/runner/expectations.hpp>

namespace gradcheck::detail {
namespace {

Verdict reported(const std::vector<Result>& results, std::string& report) {
  report.clear();
  for (const Result& result : results) report += "\n" + to_string(result);
  return overall_verdict(results);
}

Expectation<ConstTensorView> asserting(
    std::string description, const std::function<void(const ConstTensorView&)>& assertion) {
  return {std::move(description), [=](const ConstTensorView& tensor, std::string& report) {
            report.clear();
            try {
              assertion(tensor);
            } catch (const AssertionFailure& failure) {
              report = std::string("\n") + failure.reason();
            }
            return report.empty();
          }};
}

}  // namespace

Expectation<GradientTestCase> expect_pass(bool or_skipped) {
  return {or_skipped ? "passes gradcheck or is skipped" : "passes gradcheck",
          [=](const GradientTestCase& test_case, std::string& report) {
            const Verdict verdict = reported(test_case.run_on_each_device(), report);
            return verdict == Verdict::Pass || (or_skipped && verdict == Verdict::Skipped);
          }};
}

Expectation<GradientFuzzer> expect_survival() {
  return {"survives fuzzing", [](const GradientFuzzer& fuzzer, std::string& report) {
            return reported(fuzzer.run(), report) == Verdict::Pass;
          }};
}

Expectation<ConstTensorView> expect_shape(const Shape& shape) {
  return asserting("has shape " + to_string(shape),
                   [=](const auto& tensor) { assert_shape(tensor, shape); });
}

Expectation<ConstTensorView> expect_dtype(DType dtype) {
  return asserting("has dtype " + to_string(dtype),
                   [=](const auto& tensor) { assert_dtype(tensor, dtype); });
}

Expectation<ConstTensorView> expect_device(const std::string& device) {
  return asserting("is on " + device, [=](const auto& tensor) { assert_device(tensor, device); });
}

Expectation<ConstTensorView> expect_device(Device device) {
  return asserting("is on " + to_string(device),
                   [=](const auto& tensor) { assert_device(tensor, device); });
}

Expectation<ConstTensorView> expect_close(const ConstTensorView& expected,
                                          const Tolerance& tolerance) {
  return asserting(
      "is close to the expected " + to_string(expected.dtype()) + to_string(expected.shape()),
      [copy = to_host(expected), tolerance](const auto& tensor) {
        assert_close(tensor, copy, tolerance);
      });
}

}  // namespace gradcheck::detail
