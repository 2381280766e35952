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

/// "unknown op 'sofmax'; did you mean 'softmax'?", or the list of names if none is near.
std::string unknown_name(std::string_view kind, std::string_view name,
                         const std::vector<std::string>& known);

/// "1 input", "2 inputs".
std::string count_of(long long count, std::string_view noun);

/// `word` as one word of a POSIX shell command.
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
