// What a check can conclude.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

namespace gradcheck {

/// In order of precedence: the verdict on a whole is the greatest of those on its parts.
enum class Verdict : std::uint8_t {
  Skipped,       ///< Not run.
  Pass,          ///< Checked and within budget.
  Inconclusive,  ///< The check could not decide.
  Fail,          ///< The kernel is wrong, or less accurate than its dtype allows.
  Error,         ///< The op threw, its reference is unusable, or its device failed.
};

/// "pass", "fail", "inconclusive", "skipped" or "error".
std::string to_string(Verdict verdict);
std::ostream& operator<<(std::ostream& stream, Verdict verdict);

}  // namespace gradcheck
