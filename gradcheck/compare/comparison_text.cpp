#include <algorithm>
#include <cmath>
#include <ostream>

#include <gradcheck/compare/comparison_text.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck {
namespace detail {
namespace {

// Enough digits to show where the two values part.
int digits_to_tell_apart(const WrongElement& element) {
  const double ratio = std::abs(element.expected / (element.actual - element.expected));
  return std::isfinite(ratio) && ratio > 1e3 ? std::min(17, 4 + static_cast<int>(std::log10(ratio)))
                                             : 6;
}

}  // namespace

std::string element_table(const std::vector<WrongElement>& elements, std::string_view heading,
                          std::string_view indent, std::string_view input) {
  if (elements.empty()) return "";
  const auto place = [](const WrongElement& element) {
    return "[" + join(element.coordinates, ", ") + "]";
  };
  int digits = 0;
  std::size_t place_width = std::string_view("element").size();
  std::size_t width = 0;
  for (const WrongElement& element : elements) {
    digits = std::max(digits, digits_to_tell_apart(element));
    place_width = std::max(place_width, place(element).size());
    width = std::max({width, static_cast<std::size_t>(digits) + 9, element.actual_text.size() + 2,
                      element.expected_text.size() + 2});
  }
  if (!elements.front().input) input = "";
  const std::size_t input_width = input.empty() ? 0 : std::max<std::size_t>(input.size() + 2, 13);
  const auto row = [&](std::string_view where, std::string_view value, std::string_view actual,
                       std::string_view expected, std::string_view used) {
    return fmt::format("\n{}{:<{}}{:>{}}{:>{}}{:>{}}{:>14}", indent, where, place_width, value,
                       input_width, actual, width, expected, width, used);
  };
  const auto shown = [&](double value, const std::string& text) {
    return text.empty() ? fmt::format("{:.{}g}", value, digits) : text;
  };
  std::string table = row("element", input, heading, "expected", "budget used");
  for (const WrongElement& element : elements) {
    table += row(
        place(element),
        element.input && !input.empty() ? fmt::format("{:.5g}", *element.input) : "",
        shown(element.actual, element.actual_text), shown(element.expected, element.expected_text),
        std::isfinite(element.budget_used) ? fmt::format("{:.3g}x", element.budget_used) : "-");
  }
  return table;
}

std::string error_sizes(const Comparison& comparison) {
  std::string text =
      fmt::format("largest error {:.3g} absolute, {:.3g} relative",
                  comparison.largest_absolute_error, comparison.largest_relative_error);
  if (comparison.percentiles.empty()) return text;
  return text + "; percentiles " + join(comparison.percentiles, ", ", [](const auto& each) {
           return fmt::format("{}% {:.3g}", each.first, each.second);
         });
}

std::string details(const Comparison& comparison) {
  std::string text =
      (comparison.name.empty() ? "" : printable(comparison.name) + ": ") + comparison.description;
  if (comparison.size == 0) return text;
  return text + element_table(comparison.worst, "actual", "  ") +
         (comparison.passed() ? ", " : "\n  ") + error_sizes(comparison);
}

}  // namespace detail

std::string to_string(const Comparison& comparison) {
  return fmt::format("{:<7} {}", to_string(comparison.verdict), detail::details(comparison));
}

std::ostream& operator<<(std::ostream& stream, const Comparison& comparison) {
  return stream << to_string(comparison);
}

}  // namespace gradcheck
