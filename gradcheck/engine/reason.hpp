// Why a check did not simply pass or fail. Private.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <gradcheck/core/error.hpp>

namespace gradcheck::detail {

/// Those before AnotherFunction leave a check undecided. The rest say more about a fault.
enum class Reason : std::uint8_t {
  IllConditioned,
  RoundedValues,
  RoundingCrossesKink,
  RoundedChoices,
  CoarseDtype,
  CoarseTolerance,
  CoarseForward,
  CoarseStep,
  CoarseDifferences,
  CoarseGroups,
  NoDerivative,
  TooManyTies,
  KinkUnderLongSteps,
  ExtremeInputs,
  NotConfirmed,
  GradientOverflows,
  OutputOverflows,
  OutputNotFinite,
  ZeroUpstream,
  RandomForward,
  NoTruth,
  UnsoundReference,
  EvaluationsSpent,
  TimeSpent,
  TooLarge,
  SameForEachSeed,
  QuantiserRange,
  MaxResolution,
  AnotherFunction,
  SparseUpstream,
  VariedInputs,
  ExactValues,
  SpreadValues,
  MeanOverSeeds,
  UndeclaredQuantisation,
  MatchesOwnForward,
  FlatFunction,
};

/// As reports have it: "ill_conditioned".
std::string to_string(Reason reason);
/// What it means, and what to do. `detail` names the element or the number that it is about.
std::string sentence(Reason reason, std::string_view detail = "");

/// Ends a check as `inconclusive`.
class Undecidable : public Error {
 public:
  explicit Undecidable(Reason reason, std::string_view detail = "")
      : Error(sentence(reason, detail)), reason_(reason) {}

  Reason reason() const { return reason_; }

 private:
  Reason reason_;
};

}  // namespace gradcheck::detail
