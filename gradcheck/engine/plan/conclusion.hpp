// From what a screening measured to the verdict on a gradient. Private.
#pragma once

#include <optional>

#include <gradcheck/engine/judge/bias.hpp>
#include <gradcheck/engine/plan/suspects.hpp>

namespace gradcheck::detail {

/// The verdict on one input's gradient, and what later looks at it need to know.
struct InputFindings {
  Judgement judgement;
  Kinks kinks{};
  std::optional<Lean> lean{};
  /// Which outputs the elements reach, and the most that one of them moved.
  Structure structure{};
  Index term_count = 1;
};

/// Settles the suspects, and then looks at the gradient as a whole. Throws WrongBlocks if the
/// groups hold an error that no element does.
InputFindings conclude(const Subject& subject, Screening& screening);

/// For a settlement that confirmed some elements.
Judgement blame_elements(const Subject& subject, const Screening& screening,
                         const Settlement& settlement);

/// Nothing if the gradient is finite.
std::optional<Judgement> judge_non_finite(const Subject& subject);

/// For a gradient that must be exactly zero, and `why`. Nothing if it is.
std::optional<Judgement> judge_nonzero(const Variable& variable, const Tensor& gradient,
                                       const std::string& why);

}  // namespace gradcheck::detail
