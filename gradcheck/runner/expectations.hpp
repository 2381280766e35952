// What the matchers expect, whatever the test framework.
#pragma once

#include <functional>
#include <string>

#include <gradcheck/compare/assertions.hpp>
#include <gradcheck/runner/fuzzer.hpp>
#include <gradcheck/suite/test_case.hpp>

namespace gradcheck::detail {

template <class T>
struct Expectation {
  /// Such as "passes gradcheck".
  std::string description;
  /// Sets `report` to what was found, with a line break before each part.
  std::function<bool(const T& value, std::string& report)> holds;
};

Expectation<GradientTestCase> expect_pass(bool or_skipped);
Expectation<GradientFuzzer> expect_survival();
Expectation<ConstTensorView> expect_shape(const Shape& shape);
Expectation<ConstTensorView> expect_dtype(DType dtype);
Expectation<ConstTensorView> expect_device(const std::string& device);
Expectation<ConstTensorView> expect_device(Device device);
Expectation<ConstTensorView> expect_close(const ConstTensorView& expected,
                                          const Tolerance& tolerance);

}  // namespace gradcheck::detail
