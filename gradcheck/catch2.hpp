// Opt-in: the matcher for Catch2 v2 and v3. It brings Catch2's test macros too.
#pragma once

#if __has_include(<catch2/catch_test_macros.hpp>) && !defined(TWOBLUECUBES_SINGLE_INCLUDE_CATCH_HPP_INCLUDED)
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <string>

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

}  // namespace gradcheck
