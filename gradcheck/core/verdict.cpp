#include <array>
#include <ostream>

#include <gradcheck/core/verdict.hpp>

namespace gradcheck {

bool is_less_grave(Verdict a, Verdict b) {
  return a != Verdict::Fail && (b == Verdict::Fail || a < b);
}

Verdict graver(Verdict a, Verdict b) { return is_less_grave(a, b) ? b : a; }

std::string to_string(Verdict verdict) {
  constexpr std::array kNames{"skipped", "pass", "inconclusive", "fail", "error"};
  return kNames.at(static_cast<std::size_t>(verdict));
}

std::ostream& operator<<(std::ostream& stream, Verdict verdict) {
  return stream << to_string(verdict);
}

}  // namespace gradcheck
