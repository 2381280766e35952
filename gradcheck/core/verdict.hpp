// What a check can conclude.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

namespace gradcheck {

/// Those after Pass are not green, and the last two are red.
enum class Verdict : std::uint8_t {
  Skipped,       ///< Not run.
  Pass,          ///< Checked and within budget.
  Inconclusive,  ///< The check could not decide.
  Fail,          ///< The kernel is wrong, or less accurate than its dtype allows.
  Error,         ///< The op threw, its reference is unusable, or its device failed.
};

/// The verdict on a whole is the gravest of those on its parts. That is the order above, but a
/// fault that was found comes before an error.
bool is_less_grave(Verdict a, Verdict b);
Verdict graver(Verdict a, Verdict b);

/// "pass", "fail", "inconclusive", "skipped" or "error".
std::string to_string(Verdict verdict);
std::ostream& operator<<(std::ostream& stream, Verdict verdict);

}  // namespace gradcheck
