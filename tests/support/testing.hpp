// What most test files need.
#pragma once

#include <cmath>
#include <string>

#include <gradcheck/catch2.hpp>

#include "tests/support/faults.hpp"
#include "tests/support/scratch.hpp"

namespace gradcheck::testing {

/// Matches a result with this verdict, and prints the report if it does not.
class HasVerdict : public detail::MatcherBase<Result> {
 public:
  explicit HasVerdict(Verdict verdict, std::string mentioning = "")
      : verdict_(verdict), mentioning_(std::move(mentioning)) {}

  bool match(const Result& result) const override {
    return result.verdict == verdict_ && to_string(result).find(mentioning_) != std::string::npos;
  }
  std::string describe() const override {
    return "is a " + to_string(verdict_) + " that mentions '" + mentioning_ + "'";
  }

 private:
  Verdict verdict_;
  std::string mentioning_;
};

inline HasVerdict Passes(std::string mentioning = "") {
  return HasVerdict(Verdict::Pass, std::move(mentioning));
}
inline HasVerdict Fails(std::string mentioning = "") {
  return HasVerdict(Verdict::Fail, std::move(mentioning));
}
inline HasVerdict IsInconclusive(std::string mentioning = "") {
  return HasVerdict(Verdict::Inconclusive, std::move(mentioning));
}
inline HasVerdict IsError(std::string mentioning = "") {
  return HasVerdict(Verdict::Error, std::move(mentioning));
}
inline HasVerdict IsSkipped(std::string mentioning = "") {
  return HasVerdict(Verdict::Skipped, std::move(mentioning));
}

class Mentions : public detail::MatcherBase<std::string> {
 public:
  explicit Mentions(std::string part) : part_(std::move(part)) {}

  bool match(const std::string& text) const override {
    return text.find(part_) != std::string::npos;
  }
  std::string describe() const override { return "mentions '" + part_ + "'"; }

 private:
  std::string part_;
};

inline constexpr const char* kNothingThrown = "(nothing was thrown)";

/// The message of the Error that `function` throws.
template <class Function>
std::string error_of(const Function& function) {
  try {
    function();
  } catch (const Error& error) {
    return error.what();
  }
  return kNothingThrown;
}

#define CHECK_ERROR(expression, part)                                     \
  CHECK_THAT(::gradcheck::testing::error_of([&] { (void)(expression); }), \
             ::gradcheck::testing::Mentions(part))

}  // namespace gradcheck::testing
