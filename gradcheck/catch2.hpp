// Opt-in: matchers and the device loop for Catch2 v2 and v3. It brings Catch2's test macros too.
#pragma once

// Where both are on the include path, it takes v3, unless v2 is included or GRADCHECK_CATCH2_V2
// defined.
#if __has_include(<catch2/catch_test_macros.hpp>) && !defined(GRADCHECK_CATCH2_V2) && \
    !defined(TWOBLUECUBES_SINGLE_INCLUDE_CATCH_HPP_INCLUDED)
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <string>
#include <utility>

#include <gradcheck/gradcheck.hpp>
#include <gradcheck/runner/expectations.hpp>

namespace gradcheck {

namespace detail {
#ifdef TWOBLUECUBES_SINGLE_INCLUDE_CATCH_HPP_INCLUDED
template <class T>
using MatcherBase = Catch::MatcherBase<T>;
#else
template <class T>
using MatcherBase = Catch::Matchers::MatcherBase<T>;
#endif

template <class T>
class Catch2Matcher : public MatcherBase<T> {
 public:
  Catch2Matcher(Expectation<T> expectation) : expectation_(std::move(expectation)) {}

  bool match(const T& value) const override { return expectation_.holds(value, report_); }
  std::string describe() const override { return expectation_.description + report_; }

 private:
  Expectation<T> expectation_;
  mutable std::string report_;
};
}  // namespace detail

/// Runs a case, and matches only the verdict `pass`. A failure prints the full report.
///
///     CHECK_THAT(GradientTestCase(op, DType::F32, {{8, 16}}), PassesGradcheck());
class PassesGradcheck : public detail::Catch2Matcher<GradientTestCase> {
 public:
  PassesGradcheck() : PassesGradcheck(false) {}
  /// Also matches `skipped`, for a test that runs on machines without the device too.
  [[nodiscard]] PassesGradcheck or_skipped() const { return PassesGradcheck(true); }

 private:
  explicit PassesGradcheck(bool or_skipped) : Catch2Matcher(detail::expect_pass(or_skipped)) {}
};

/// Runs a fuzzer, and matches only the verdict `pass`. A failure prints each shrunk case as C++.
///
///     CHECK_THAT(GradientFuzzer(op).with_cases(500), SurvivesFuzzing());
class SurvivesFuzzing : public detail::Catch2Matcher<GradientFuzzer> {
 public:
  SurvivesFuzzing() : Catch2Matcher(detail::expect_survival()) {}
};

/// Matches a Tensor or a view. The functions below make one.
using TensorMatcher = detail::Catch2Matcher<ConstTensorView>;

inline TensorMatcher HasShape(const Shape& shape) { return detail::expect_shape(shape); }
inline TensorMatcher HasDType(DType dtype) { return detail::expect_dtype(dtype); }
/// Takes the names that assert_device does.
inline TensorMatcher IsOnDevice(const std::string& device) { return detail::expect_device(device); }
inline TensorMatcher IsOnDevice(Device device) { return detail::expect_device(device); }
/// Keeps a copy of `expected`.
inline TensorMatcher IsCloseTo(const ConstTensorView& expected, const Tolerance& tolerance = {}) {
  return detail::expect_close(expected, tolerance);
}

/// Calls `body(target)` in a section of its own for each available target, so that a failure names
/// the device and does not stop the others. Warns of each target that it skips.
template <class Body>
void on_each_device(const HardwareHarness& harness, Body&& body) {
  for (const DeviceTestTarget& target : harness.targets()) {
    DYNAMIC_SECTION("on " << target.name) {
      if (target.available) {
        INFO("device: " << target);
        static_assert(
            std::is_void_v<decltype(body(target))>,
            "a returned verdict would be lost: use CHECK in the body, or HardwareHarness::run");
        body(target);
      } else {
        WARN("skipped on " << target.name << ": " << target.reason);
      }
    }
  }
}

/// On the CPU and each GPU.
template <class Body>
void on_each_device(Body&& body) {
  on_each_device(HardwareHarness(), body);
}

}  // namespace gradcheck
