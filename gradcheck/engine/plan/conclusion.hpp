// From what a screening measured to the verdict on a gradient. Private.
#pragma once

#include <optional>

#include <gradcheck/engine/judge/bias.hpp>
#include <gradcheck/engine/plan/suspects.hpp>
#include <gradcheck/engine/truth/joint_lines.hpp>

namespace gradcheck::detail {

/// What one upstream gradient showed of an input, and sparser ones need not find again.
struct Reach {
  Structure structure{};
  /// Those that it passed the joint check along, if it did.
  std::shared_ptr<const JointLines> lines{};
};

/// The verdict on one input's gradient, and what later looks at it need to know.
struct InputFindings {
  Judgement judgement;
  Kinks kinks{};
  std::optional<Lean> lean{};
  Reach reach{};
  /// The most outputs that one element moved.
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
