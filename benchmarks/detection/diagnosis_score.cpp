#include "benchmarks/detection/diagnosis_score.hpp"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <regex>

#include <gradcheck/core/parse.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck::benchmark {
namespace {

using Coordinates = std::vector<Index>;

bool matches(const std::string& text, const std::string& pattern) {
  return !pattern.empty() && std::regex_search(text, std::regex(pattern));
}

Coordinates numbers_in(const std::string& text) {
  const std::regex number(R"(\d+)");
  Coordinates numbers;
  for (std::sregex_iterator each(text.begin(), text.end(), number), end; each != end; ++each)
    numbers.push_back(std::stoll(each->str()));
  return numbers;
}

// Reads one condition as a user would. No twin's fault depends on a value, so such a one holds
// nothing.
std::function<bool(const Coordinates&)> condition_of(const std::string& text, const Shape& shape) {
  const Coordinates n = numbers_in(text.substr(0, text.find(", but not")));
  if (text.starts_with("from index"))
    return [=](const Coordinates& at) { return at[n[1]] >= n[0]; };
  if (text.starts_with("at ind")) {
    const bool is_range = matches(text, " to ");
    return [=](const Coordinates& at) {
      const Index index = at[n.back()];
      return is_range ? index >= n[0] && index <= n[1]
                      : std::count(n.begin(), n.end() - 1, index) > 0;
    };
  }
  if (text.starts_with("from element")) {
    const Coordinates first(n.begin(), n.begin() + shape.rank());
    const Coordinates last(n.begin() + shape.rank(), n.end());
    return [=](const Coordinates& at) { return at >= first && (last.empty() || at <= last); };
  }
  if (matches(text, R"(^(at )?\[)")) return [=](const Coordinates& at) { return at == n; };
  return [](const Coordinates&) { return false; };
}

// Of the squared errors.
double share_in(const std::string& place, const Shape& shape, const testing::Values& errors) {
  std::vector<std::function<bool(const Coordinates&)>> conditions;
  const std::string joined = std::regex_replace(place, std::regex(" and "), "&");
  for (const std::string_view part : detail::split(joined, "&"))
    conditions.push_back(condition_of(std::string(part), shape));
  double inside = 0;
  double all = 0;
  for (Index i = 0; i < std::ssize(errors); ++i) {
    if (errors[i] == 0) continue;
    const auto holds = [at = shape.coordinates(i)](const auto& condition) { return condition(at); };
    const bool is_inside = place.starts_with("at [") ? std::ranges::any_of(conditions, holds)
                                                     : std::ranges::all_of(conditions, holds);
    const double square = std::isfinite(errors[i]) ? errors[i] * errors[i] : 1;
    all += square;
    inside += is_inside ? square : 0;
  }
  return inside / all;
}

std::vector<Fault> diagnosed_faults(const Result& result) {
  std::vector<Fault> faults;
  for (const PropertyResult& property : result.properties) {
    for (const Fault& fault : property.faults) {
      if (fault.diagnosis && std::ranges::count(faults, fault.tensor, &Fault::tensor) == 0)
        faults.push_back(fault);
    }
  }
  return faults;
}

}  // namespace

void DiagnosisScore::add(const std::string& row, const std::string& name, const std::string& grade,
                         const std::string& said) {
  tally_.add(row, grade);
  if (grade != "right")
    std::cout << fmt::format("diagnosis, {}: {}: {}\n", grade, name, said) << std::flush;
}

void DiagnosisScore::add_twin(const std::string& row, const std::string& name, const Result& result,
                              const Answer& answer, const testing::Values& errors) {
  if (result.verdict != Verdict::Fail) return;
  const std::vector<Fault> faults = diagnosed_faults(result);
  if (faults.empty()) return add(row, name, "no help", "none");
  const std::string& said = faults.front().diagnosis->description;
  std::smatch parts;
  const bool has_place =
      std::regex_match(said, parts, std::regex("(wrong only|wrong|never written) (.*?)(: (.*))?"));
  const std::string cause = !has_place ? said : parts[1] == "never written" ? parts[1] : parts[4];
  // With a reason, it showed at other values than those of `errors`.
  const bool tests_place = has_place && result.property("NumericalConsistency").reason.empty();
  const double share = tests_place ? share_in(parts[2], faults.front().map.shape, errors) : 0;
  const bool is_right_place = share >= 0.95;
  const bool is_right_cause = matches(cause, answer.right);
  const bool is_true = (!tests_place || is_right_place || (parts[1] == "wrong" && share > 0)) &&
                       (cause.empty() || is_right_cause || matches(cause, answer.harmless));
  add(row, name, !is_true ? "wrong" : is_right_place || is_right_cause ? "right" : "no help", said);
}

void DiagnosisScore::add_row(const std::string& row, const std::string& name, const Result& result,
                             const Answer& answer) {
  if (result.verdict != Verdict::Fail) return;
  std::vector<std::string> said;
  bool is_true = true;
  for (const Fault& fault : diagnosed_faults(result)) {
    const std::string& text = fault.diagnosis->description;
    said.push_back(fault.tensor + ": " + text);
    is_true = is_true && (matches(text, answer.right) || matches(text, answer.harmless));
  }
  add(row, name,
      !is_true                                   ? "wrong"
      : matches(to_string(result), answer.right) ? "right"
                                                 : "no help",
      said.empty() ? "none" : detail::join(said, "; "));
}

}  // namespace gradcheck::benchmark
