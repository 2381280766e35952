#include <algorithm>
#include <cctype>
#include <numeric>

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

}  // namespace

std::string unknown_name(std::string_view kind, std::string_view name,
                         const std::vector<std::string>& known) {
  const std::string opening = fmt::format("unknown {} '{}'", kind, name);
  if (known.empty()) return opening + "; none is declared";
  const auto distance = [&](const std::string& other) {
    return edit_distance_ignoring_case(name, other);
  };
  const auto nearest = std::ranges::min_element(known, {}, distance);
  if (2 * distance(*nearest) <= std::max(name.size(), nearest->size())) {
    return fmt::format("{}; did you mean '{}'?", opening, *nearest);
  }
  return fmt::format("{}; expected one of: {}", opening, join(known, ", "));
}

std::string count_of(long long count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string shell_word(std::string_view word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_-+=.,/:").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return std::string(word);
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

}  // namespace gradcheck::detail
