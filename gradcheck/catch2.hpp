// Opt-in: matchers and the device loop for Catch2 v2 and v3. It brings Catch2's test macros too.
#pragma once

#if __has_include(<catch2/catch_test_macros.hpp>) && !defined(TWOBLUECUBES_SINGLE_INCLUDE_CATCH_HPP_INCLUDED)
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <functional>
#include <string>
#include <utility>

#include <gradcheck/gradcheck.hpp>

namespace gradcheck {

namespace detail {
#ifdef TWOBLUECUBES_SINGLE_INCLUDE_CATCH_HPP_INCLUDED
template <class T>
using MatcherBase = Catch::MatcherBase<T>;
#else
template <class T>
using MatcherBase = Catch::Matchers::MatcherBase<T>;
#endif
}  // namespace detail

/// Runs a case, and matches only the verdict `pass`. A failure prints the full report.
///
///     CHECK_THAT(GradientTestCase(op, DType::F32, {{8, 16}}), PassesGradcheck());
class PassesGradcheck : public detail::MatcherBase<GradientTestCase> {
 public:
  /// Also matches `skipped`, for a test that runs on machines without the device too.
  [[nodiscard]] PassesGradcheck or_skipped() const {
    PassesGradcheck matcher;
    matcher.accepts_skipped_ = true;
    return matcher;
  }

  bool match(const GradientTestCase& test_case) const override {
    const std::vector<Result> results = test_case.run_on_each_device();
    report_.clear();
    for (const Result& result : results) report_ += "\n" + to_string(result);
    const Verdict verdict = overall_verdict(results);
    return verdict == Verdict::Pass || (accepts_skipped_ && verdict == Verdict::Skipped);
  }

  std::string describe() const override {
    return (accepts_skipped_ ? "passes gradcheck or is skipped" : "passes gradcheck") + report_;
  }

 private:
  bool accepts_skipped_ = false;
  mutable std::string report_;
};

/// Runs a fuzzer, and matches only the verdict `pass`. A failure prints each shrunk case as C++.
///
///     CHECK_THAT(GradientFuzzer(op).with_cases(500), SurvivesFuzzing());
class SurvivesFuzzing : public detail::MatcherBase<GradientFuzzer> {
 public:
  bool match(const GradientFuzzer& fuzzer) const override {
    const std::vector<Result> results = fuzzer.run();
    report_.clear();
    for (const Result& result : results) report_ += "\n" + to_string(result);
    return overall_verdict(results) == Verdict::Pass;
  }

  std::string describe() const override { return "survives fuzzing" + report_; }

 private:
  mutable std::string report_;
};

/// Matches a Tensor or a view on which an assertion holds. The four functions below make one.
class TensorMatcher : public detail::MatcherBase<ConstTensorView> {
 public:
  using Assertion = std::function<void(const ConstTensorView&)>;

  TensorMatcher(std::string description, Assertion assertion)
      : description_(std::move(description)), assertion_(std::move(assertion)) {}

  bool match(const ConstTensorView& tensor) const override {
    reason_.clear();
    try {
      assertion_(tensor);
    } catch (const AssertionFailure& failure) {
      reason_ = std::string("\n") + failure.reason();
    }
    return reason_.empty();
  }

  std::string describe() const override { return description_ + reason_; }

 private:
  std::string description_;
  Assertion assertion_;
  mutable std::string reason_;
};

inline TensorMatcher HasShape(const Shape& shape) {
  return {"has shape " + to_string(shape),
          [=](const auto& tensor) { assert_shape(tensor, shape); }};
}

inline TensorMatcher HasDType(DType dtype) {
  return {"has dtype " + to_string(dtype),
          [=](const auto& tensor) { assert_dtype(tensor, dtype); }};
}

/// Takes the names that assert_device does.
inline TensorMatcher IsOnDevice(const std::string& device) {
  return {"is on " + device, [=](const auto& tensor) { assert_device(tensor, device); }};
}
inline TensorMatcher IsOnDevice(Device device) {
  return {"is on " + to_string(device), [=](const auto& tensor) { assert_device(tensor, device); }};
}

/// Keeps a copy of `expected`.
inline TensorMatcher IsCloseTo(const ConstTensorView& expected, const Tolerance& tolerance = {}) {
  return {"is close to the expected " + to_string(expected.dtype()) + to_string(expected.shape()),
          [copy = to_host(expected), tolerance](const auto& tensor) {
            assert_close(tensor, copy, tolerance);
          }};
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
