#include <algorithm>

#include <gradcheck/core/text.hpp>
#include <gradcheck/suite/result.hpp>

namespace gradcheck {

PropertyResult PropertyResult::pass(std::string remark) {
  return {.verdict = Verdict::Pass, .message = std::move(remark)};
}

PropertyResult PropertyResult::fail(std::string why) {
  return {.verdict = Verdict::Fail, .message = std::move(why)};
}

PropertyResult PropertyResult::inconclusive(std::string why) {
  return {.verdict = Verdict::Inconclusive, .message = std::move(why)};
}

PropertyResult PropertyResult::skipped(std::string why) {
  return {.verdict = Verdict::Skipped, .message = std::move(why)};
}

PropertyResult PropertyResult::from_faults(std::vector<Fault> faults) {
  return {.verdict = faults.empty() ? Verdict::Pass : Verdict::Fail, .faults = std::move(faults)};
}

PropertyResult Result::property(std::string_view name) const {
  std::vector<std::string> known;
  for (const PropertyResult& property : properties) {
    if (property.name == name) return property;
    known.push_back(property.name);
  }
  throw Error(detail::unknown_name("property", name, known));
}

Verdict overall_verdict(const std::vector<Result>& results) {
  Verdict verdict = Verdict::Skipped;
  for (const Result& result : results) verdict = graver(verdict, result.verdict);
  return verdict;
}

}  // namespace gradcheck
