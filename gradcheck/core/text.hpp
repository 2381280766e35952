// Helpers for messages. Private.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <gradcheck/core/error.hpp>

namespace gradcheck::detail {

template <class... Args>
[[noreturn]] void throw_error(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// Gives what `body` does, and puts "`subject`: " before the message of an Error that it throws.
template <class Body>
decltype(auto) naming(std::string_view subject, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    throw_error("{}: {}", subject, error.what());
  }
}

/// "unknown op 'sofmax'; did you mean 'softmax'?", or the list of names if none is near.
std::string unknown_name(std::string_view kind, std::string_view name,
                         const std::vector<std::string>& known);

template <class Map>
std::vector<std::string> keys_of(const Map& map) {
  std::vector<std::string> keys;
  keys.reserve(map.size());
  for (const auto& entry : map) keys.push_back(entry.first);
  return keys;
}

/// "1 input", "2 inputs".
std::string count_of(long long count, std::string_view noun);

std::string lower_case(std::string_view text);
std::string upper_case(std::string_view text);

/// A user's text with its control characters spelt out, so that it stays on one line and cannot
/// steer a terminal.
std::string printable(std::string_view text);
/// The same, but line breaks stay.
std::string printable_lines(std::string_view text);

/// `word` as one word of a POSIX shell command, which printable_lines() leaves as it is.
std::string shell_word(std::string_view word);

/// The texts of `items`, with `separator` between them.
template <class Items, class Text>
std::string join(const Items& items, std::string_view separator, Text text) {
  std::string joined;
  std::string_view before;
  for (const auto& item : items) {
    joined.append(std::exchange(before, separator)).append(text(item));
  }
  return joined;
}

template <class Items>
std::string join(const Items& items, std::string_view separator) {
  return fmt::format("{}", fmt::join(items, separator));
}

}  // namespace gradcheck::detail
