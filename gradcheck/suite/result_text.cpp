// A result as people read it.
#include <map>
#include <ostream>
#include <set>

#include <gradcheck/compare/comparison_text.hpp>
#include <gradcheck/core/parse.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/suite/result.hpp>

namespace gradcheck {
namespace {

// Several properties may find one fault.
std::string causes_of(const Result& result) {
  std::string text;
  std::set<std::string> named;
  for (const PropertyResult& property : result.properties) {
    for (const Fault& fault : property.faults) {
      const std::string tensor =
          fmt::format("{} of {}", fault.quantity, detail::printable(fault.tensor));
      if (fault.diagnosis && named.insert(tensor).second)
        text += fmt::format("\n  cause in the {}: {}", tensor, fault.diagnosis->description);
    }
  }
  return text;
}

std::string findings_of(const PropertyResult& property) {
  std::string text =
      fmt::format("\n  {}: {}", detail::printable(property.name), to_string(property.verdict));
  for (const std::string_view line : detail::split(property.message, "\n")) {
    if (!line.empty()) text += fmt::format("\n    {}", line);
  }
  for (const Fault& fault : property.faults) {
    const std::string name = detail::printable(fault.tensor);
    text += fmt::format("\n    {} of {}: {}{}", fault.quantity, name, fault.description,
                        detail::element_table(fault.worst, "kernel", "      ", name));
  }
  return text;
}

}  // namespace

std::string summary(const Result& result) {
  std::string name = fmt::format("{} {} {} {}", result.op, to_string(result.dtype),
                                 to_string(result.device), format_shapes(result.shapes));
  if (!result.attrs.empty()) name += " " + to_string(result.attrs);
  std::vector<std::string> notes;
  if (result.fuzz && result.fuzz->cases > 0 && result.shapes.empty()) {
    const FuzzRecord& fuzz = *result.fuzz;
    notes.push_back(fmt::format("{}: {} pass, {} fail, {} undecided",
                                detail::count_of(fuzz.cases, "case"), fuzz.passed, fuzz.failed,
                                fuzz.cases - fuzz.passed - fuzz.failed));
    if (fuzz.magnitude > 0) notes.push_back(fmt::format("values up to {:.2g}", fuzz.magnitude));
  } else if (result.fuzz && result.fuzz->failed > 0) {
    notes.push_back("found in " + detail::count_of(result.fuzz->cases, "case"));
  }
  if (!result.message.empty()) notes.push_back(result.message);
  if (result.resolution) notes.push_back(fmt::format("resolution {:.1e}", *result.resolution));
  if (result.coarse_resolution) {
    notes.push_back(fmt::format("and {:.1e} at values that {} rounds", *result.coarse_resolution,
                                to_string(result.arithmetic.value_or(Arithmetic::FP8))));
  } else if (result.arithmetic) {
    notes.push_back("judged as " + to_string(*result.arithmetic));
  }
  if (result.known_loss) notes.push_back(to_string(*result.known_loss));
  if (result.evaluations > 0 && !result.fuzz)
    notes.push_back(detail::count_of(result.evaluations, "evaluation"));
  if (result.probe_device && result.probe_device != result.device)
    notes.emplace_back("probed on the host");
  const std::string verdict = to_string(result.verdict);
  if (notes.empty()) return fmt::format("{:<7} {}", verdict, detail::printable(name));
  return fmt::format("{:<7} {:<44} {}", verdict, detail::printable(name),
                     detail::printable_lines(detail::join(notes, ", ")));
}

std::string to_string(const Result& result) {
  std::string text = summary(result) + causes_of(result);
  const auto is_graver = [](Verdict a, Verdict b) { return is_less_grave(b, a); };
  std::multimap<Verdict, const PropertyResult&, decltype(is_graver)> properties;
  for (const PropertyResult& property : result.properties)
    properties.emplace(property.verdict, property);
  std::vector<std::string> passed;
  for (const auto& [verdict, property] : properties) {
    // Beside a failure, what a property that passed has to say only distracts.
    const bool is_silent = property.message.empty() || result.verdict == Verdict::Fail;
    if (verdict == Verdict::Skipped && is_silent) continue;
    if (verdict == Verdict::Pass && is_silent && !result.passed()) {
      passed.push_back(detail::printable(property.name));
    } else {
      text += findings_of(property);
    }
  }
  if (!passed.empty()) text += "\n  passed: " + detail::join(passed, ", ");
  if (result.verdict > Verdict::Pass && !result.replay.empty())
    text += "\n  replay: " + result.replay;
  if (result.fuzz && !result.fuzz->code.empty() && !result.replay.starts_with(result.fuzz->code))
    text += "\n  in C++: " + result.fuzz->code;
  return detail::printable_lines(text);
}

std::ostream& operator<<(std::ostream& stream, const Result& result) {
  return stream << to_string(result);
}

}  // namespace gradcheck
