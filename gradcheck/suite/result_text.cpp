// A result as people read it.
#include <algorithm>
#include <cmath>
#include <ostream>

#include <gradcheck/core/parse.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/suite/result.hpp>

namespace gradcheck {
namespace {

// Enough digits to show where the two values part.
int digits_to_tell_apart(const WrongElement& element) {
  const double ratio = std::abs(element.expected / (element.actual - element.expected));
  return std::isfinite(ratio) && ratio > 1e3 ? std::min(17, 4 + static_cast<int>(std::log10(ratio)))
                                             : 6;
}

std::string table_of(const std::vector<WrongElement>& elements) {
  if (elements.empty()) return "";
  const auto place = [](const WrongElement& element) {
    return "[" + detail::join(element.coordinates, ", ") + "]";
  };
  int digits = 0;
  std::size_t place_width = std::string_view("element").size();
  for (const WrongElement& element : elements) {
    digits = std::max(digits, digits_to_tell_apart(element));
    place_width = std::max(place_width, place(element).size());
  }
  const auto row = [&](std::string_view where, std::string_view kernel, std::string_view truth,
                       std::string_view used) {
    return fmt::format("\n      {:<{}}{:>{}}{:>{}}{:>14}", where, place_width, kernel, digits + 9,
                       truth, digits + 9, used);
  };
  std::string table = row("element", "kernel", "expected", "budget used");
  for (const WrongElement& element : elements) {
    table +=
        row(place(element), fmt::format("{:.{}g}", element.actual, digits),
            fmt::format("{:.{}g}", element.expected, digits),
            std::isfinite(element.budget_used) ? fmt::format("{:.3g}x", element.budget_used) : "-");
  }
  return table;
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
    if (fuzz.excused > 0) notes.back() += fmt::format(" ({} excused)", fuzz.excused);
  } else if (result.fuzz && result.fuzz->failed > 0) {
    notes.push_back("found in " + detail::count_of(result.fuzz->cases, "case"));
  }
  if (!result.message.empty()) notes.push_back(result.message);
  if (result.resolution) notes.push_back(fmt::format("resolution {:.1e}", *result.resolution));
  if (result.arithmetic) notes.push_back("judged as " + to_string(*result.arithmetic));
  if (result.evaluations > 0 && !result.fuzz)
    notes.push_back(detail::count_of(result.evaluations, "evaluation"));
  if (result.probe_device && result.probe_device != result.device)
    notes.emplace_back("probed on the host");
  const std::string verdict = to_string(result.verdict);
  if (notes.empty()) return fmt::format("{:<7} {}", verdict, name);
  return fmt::format("{:<7} {:<44} {}", verdict, name, detail::join(notes, ", "));
}

std::string to_string(const Result& result) {
  std::string text = summary(result);
  for (const PropertyResult& property : result.properties) {
    if (property.verdict == Verdict::Skipped && property.message.empty()) continue;
    text += fmt::format("\n  {}: {}", property.name, to_string(property.verdict));
    for (const std::string_view line : detail::split(property.message, "\n")) {
      if (!line.empty()) text += fmt::format("\n    {}", line);
    }
    for (const Fault& fault : property.faults) {
      text += fmt::format("\n    {} of {}: {}{}", fault.quantity, fault.input, fault.description,
                          table_of(fault.worst));
      if (fault.diagnosis) text += "\n      pattern: " + fault.diagnosis->description;
    }
  }
  if (result.verdict > Verdict::Pass && !result.replay.empty())
    text += "\n  replay: " + result.replay;
  if (result.fuzz && !result.fuzz->code.empty() && !result.replay.starts_with(result.fuzz->code))
    text += "\n  in C++: " + result.fuzz->code;
  return text;
}

std::ostream& operator<<(std::ostream& stream, const Result& result) {
  return stream << to_string(result);
}

}  // namespace gradcheck
