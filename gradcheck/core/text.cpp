#include <algorithm>
#include <cctype>
#include <numeric>
#include <span>

#include <gradcheck/core/text.hpp>

namespace gradcheck::detail {
namespace {

std::size_t edit_distance_ignoring_case(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const bool same = std::tolower(letter) == std::tolower(static_cast<unsigned char>(b[j]));
      const std::size_t best = std::min({row[j] + 1, row[j + 1] + 1, diagonal + (same ? 0 : 1)});
      diagonal = std::exchange(row[j + 1], best);
    }
  }
  return row.back();
}

// With each byte of a control character in this form, unless it is `kept`. Terminals obey those of
// ASCII, and U+0080 to U+009F.
std::string spelt_out(std::string_view text, std::string_view kept, fmt::format_string<int> form) {
  const auto byte = [&](std::size_t i) -> int {
    return i < text.size() ? static_cast<unsigned char>(text[i]) : 0;
  };
  const auto starts_c1 = [&](std::size_t i) {
    return byte(i) == 0xc2 && byte(i + 1) >= 0x80 && byte(i + 1) < 0xa0;
  };
  std::string shown;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool is_control = byte(i) < ' ' || byte(i) == 0x7f || starts_c1(i) || starts_c1(i - 1);
    if (is_control && kept.find(text[i]) == std::string_view::npos) {
      shown += fmt::format(form, byte(i));
    } else {
      shown += text[i];
    }
  }
  return shown;
}

}  // namespace

std::string unknown_name(std::string_view kind, std::string_view name,
                         const std::vector<std::string>& known) {
  const std::string opening = fmt::format("unknown {} '{}'", kind, printable(name));
  if (known.empty()) return opening + "; none is declared";
  const auto distance = [&](const std::string& other) {
    return edit_distance_ignoring_case(name, other);
  };
  const auto nearest = std::ranges::min_element(known, {}, distance);
  if (2 * distance(*nearest) <= std::max(name.size(), nearest->size())) {
    return fmt::format("{}; did you mean '{}'?", opening, printable(*nearest));
  }
  constexpr std::size_t kMostListed = 100;
  const std::span listed(known.data(), std::min(known.size(), kMostListed));
  return fmt::format("{}; expected one of: {}{}", opening, join(listed, ", ", printable),
                     listed.size() < known.size() ? ", ..." : "");
}

std::string count_of(long long count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::string upper_case(std::string_view text) {
  std::string upper(text);
  for (char& c : upper) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return upper;
}

std::string printable(std::string_view text) { return spelt_out(text, "", "\\x{:02x}"); }
std::string printable_lines(std::string_view text) { return spelt_out(text, "\n", "\\x{:02x}"); }

std::string shell_word(std::string_view word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_-+=.,/:").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return std::string(word);
  std::string quoted;
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  // The shell would drop a line break that printf gives.
  return "'" + spelt_out(quoted, "\n", R"x('"$(printf '\{:03o}')"')x") + "'";
}

}  // namespace gradcheck::detail
