#include <algorithm>
#include <array>
#include <cstdlib>
#include <iostream>

#include <unistd.h>

#include <gradcheck/cli/console.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck::cli {
namespace {

constexpr std::string_view kClearLine = "\r\033[K";

std::string_view environment(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

Console::Console(bool to_standard_error, bool verbose)
    : out_(to_standard_error ? std::cerr : std::cout),
      is_terminal_(isatty(to_standard_error ? STDERR_FILENO : STDOUT_FILENO) != 0 &&
                   environment("TERM") != "dumb"),
      has_colour_(is_terminal_ && environment("NO_COLOR").empty()),
      verbose_(verbose) {}

std::string Console::painted(const std::string& text, Verdict verdict) const {
  constexpr std::array kCodes{"2", "32", "33", "1;31", "1;35"};  // In the order of Verdict.
  if (!has_colour_) return text;
  return fmt::format("\033[{}m{}\033[0m", kCodes.at(static_cast<std::size_t>(verdict)), text);
}

void Console::show_progress(std::size_t done, std::size_t total, const std::string& label) {
  constexpr std::size_t kWidth = 24;
  if (!is_terminal_) return;
  out_ << fmt::format("{}[{:<{}}] {}/{} {:.32}", kClearLine,
                      std::string(kWidth * done / total, '#'), kWidth, done, total, label)
       << std::flush;
}

void Console::show_result(const Result& result) {
  const std::string text =
      verbose_ || result.verdict > Verdict::Pass ? to_string(result) : summary(result);
  const std::string verdict = to_string(result.verdict);
  out_ << (is_terminal_ ? kClearLine : "") << painted(verdict, result.verdict)
       << text.substr(verdict.size()) << '\n'
       << std::flush;
}

void Console::show_totals(const std::vector<Result>& results) {
  const auto total = [&](Verdict verdict, std::string_view word) {
    const auto count = std::ranges::count(results, verdict, &Result::verdict);
    const std::string text = fmt::format("{} {}", count, word);
    return count == 0 ? text : painted(text, verdict);
  };
  const double seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  out_ << fmt::format("\n{}: {}, {}, {}, {}, {} ({:.1f} s)\n",
                      detail::count_of(std::ssize(results), "case"), total(Verdict::Pass, "pass"),
                      total(Verdict::Fail, "fail"), total(Verdict::Error, "error"),
                      total(Verdict::Inconclusive, "inconclusive"),
                      total(Verdict::Skipped, "skipped"), seconds)
       << std::flush;
}

}  // namespace gradcheck::cli
