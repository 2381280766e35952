#include <algorithm>
#include <cctype>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/reason.hpp>
#include <gradcheck/runner/fuzz/symptom.hpp>

namespace gradcheck::detail {
namespace {

// The letters that a message starts with. Later ones may name a shape or a dtype.
std::string gist(const std::string& message) {
  constexpr std::size_t kLetters = 48;
  std::string letters = message.substr(0, message.find_first_of(";[\n"));
  std::erase_if(letters, [](unsigned char c) { return std::isalpha(c) == 0; });
  return letters.substr(0, kLetters);
}

bool is_met_by(const Choice& needed, const Choice& given) {
  if (needed.kind == Choice::Kind::Integer) return needed.values == given.values;
  const auto size = [](const Choice& choice) { return Shape(choice.values).size(); };
  if (given.values.size() < needed.values.size()) return false;
  return size(needed) == 0 ? size(given) == 0 : size(given) >= size(needed);
}

}  // namespace

std::vector<std::string> symptoms_of(const Result& result) {
  std::vector<std::string> symptoms;
  if (result.verdict < Verdict::Fail) return symptoms;
  for (const PropertyResult& property : result.properties) {
    if (property.verdict != result.verdict) continue;
    for (const Fault& fault : property.faults)
      symptoms.push_back(fmt::format("{}: {} of {}", property.name, fault.quantity, fault.tensor));
    if (property.faults.empty())
      symptoms.push_back(property.name +
                         (result.verdict == Verdict::Error ? ": " + gist(property.message) : ""));
  }
  if (symptoms.empty()) symptoms.push_back(gist(result.message));
  return symptoms;
}

bool has_symptom(const Result& result, const std::string& symptom) {
  return std::ranges::count(symptoms_of(result), symptom) > 0;
}

bool needs_varied_inputs(const Result& result) {
  return std::ranges::count(result.properties, to_string(Reason::VariedInputs),
                            &PropertyResult::reason) > 0;
}

bool has_trigger_of(const Drawn& drawn, const Drawn& shrunk) {
  const auto is_met = [&](const auto& entry) {
    const auto given = drawn.choices.find(entry.first);
    return entry.second.is_simplest() ||
           (given != drawn.choices.end() && is_met_by(entry.second, given->second));
  };
  return std::ranges::all_of(shrunk.choices, is_met) &&
         (shrunk.trial.has_usual_inputs() || !drawn.trial.has_usual_inputs());
}

}  // namespace gradcheck::detail
