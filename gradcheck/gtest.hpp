// Opt-in: matchers for GoogleTest's EXPECT_THAT. They are those of <gradcheck/catch2.hpp>.
#pragma once

#include <ostream>
#include <string>
#include <utility>

#include <gmock/gmock.h>

#include <gradcheck/gradcheck.hpp>
#include <gradcheck/runner/expectations.hpp>

namespace gradcheck {
// One program may have tests in both frameworks.
inline namespace googletest {

template <class T>
class GradcheckMatcher {
 public:
  using is_gtest_matcher = void;

  GradcheckMatcher(detail::Expectation<T> expectation) : expectation_(std::move(expectation)) {}

  bool MatchAndExplain(const T& value, std::ostream* explanation) const {
    std::string report;
    const bool holds = expectation_.holds(value, report);
    if (explanation != nullptr) *explanation << report;
    return holds;
  }
  void DescribeTo(std::ostream* stream) const { *stream << expectation_.description; }
  void DescribeNegationTo(std::ostream* stream) const {
    *stream << "not: " << expectation_.description;
  }

 private:
  detail::Expectation<T> expectation_;
};

/// Runs a case, and matches only the verdict `pass`. A failure prints the full report.
///
///     EXPECT_THAT(GradientTestCase(op, DType::F32, {{8, 16}}), PassesGradcheck());
struct PassesGradcheck : GradcheckMatcher<GradientTestCase> {
  PassesGradcheck() : GradcheckMatcher(detail::expect_pass(false)) {}
  [[nodiscard]] GradcheckMatcher or_skipped() const { return detail::expect_pass(true); }
};

inline GradcheckMatcher<GradientFuzzer> SurvivesFuzzing() { return detail::expect_survival(); }

inline GradcheckMatcher<ConstTensorView> HasShape(const Shape& shape) {
  return detail::expect_shape(shape);
}
inline GradcheckMatcher<ConstTensorView> HasDType(DType dtype) {
  return detail::expect_dtype(dtype);
}
template <class DeviceOrName>
GradcheckMatcher<ConstTensorView> IsOnDevice(const DeviceOrName& device) {
  return detail::expect_device(device);
}
inline GradcheckMatcher<ConstTensorView> IsCloseTo(const ConstTensorView& expected,
                                                   const Tolerance& tolerance = {}) {
  return detail::expect_close(expected, tolerance);
}

}  // namespace googletest
}  // namespace gradcheck
