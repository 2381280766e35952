// What the engine concludes about one tensor. Private.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <gradcheck/compare/fault.hpp>
#include <gradcheck/core/verdict.hpp>
#include <gradcheck/engine/reason.hpp>

namespace gradcheck::detail {

struct Clues;

struct Judgement {
  static Judgement inconclusive(Reason reason, std::string_view detail = "") {
    return {.message = sentence(reason, detail), .reason = reason};
  }
  static Judgement of(const Undecidable& undecidable) {
    return {.message = undecidable.what(), .reason = undecidable.reason()};
  }
  static Judgement fail(Fault fault) {
    return {.verdict = Verdict::Fail, .fault = std::move(fault)};
  }

  Verdict verdict = Verdict::Inconclusive;
  /// The reason's sentence, or else a remark.
  std::string message{};
  std::optional<double> resolution{};
  std::optional<Fault> fault{};
  std::optional<Reason> reason{};
  /// See PropertyResult.
  std::optional<double> budget_used{};
  /// The size of a typical true element, if it is known.
  double typical = 0;
  /// What the message is about, such as "gradient of x". Empty for the whole case.
  std::string label{};
  /// See PropertyResult.
  std::optional<double> coarse_resolution{};
  /// What the check learnt of a wrong gradient, until that is diagnosed.
  std::shared_ptr<Clues> clues{};
};

inline bool are_finite(const std::vector<WrongElement>& elements) {
  return std::ranges::all_of(elements, [](const auto& each) { return std::isfinite(each.actual); });
}

using Judgements = std::vector<Judgement>;

inline bool has_reason(const Judgements& judgements, Reason reason) {
  return std::ranges::count(judgements, reason, &Judgement::reason) > 0;
}

/// The gravest. Skipped if there are none.
inline Verdict verdict_of(const Judgements& judgements) {
  Verdict verdict = Verdict::Skipped;
  for (const Judgement& judgement : judgements) verdict = graver(verdict, judgement.verdict);
  return verdict;
}

inline bool has_fault(const Judgements& judgements) {
  return verdict_of(judgements) == Verdict::Fail;
}

/// Leads the judgements with what explains them, and keeps their verdict.
inline Judgements explained(Judgements judgements, Reason reason, std::string_view detail) {
  const Verdict verdict = verdict_of(judgements);
  judgements.insert(judgements.begin(), Judgement::inconclusive(reason, detail))->verdict = verdict;
  return judgements;
}

inline void append(Judgements& judgements, const Judgements& more) {
  judgements.insert(judgements.end(), more.begin(), more.end());
}

}  // namespace gradcheck::detail
