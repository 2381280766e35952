#include <algorithm>
#include <array>
#include <cstdlib>

#include <unistd.h>

#include <gradcheck/cli/console.hpp>
#include <gradcheck/cli/output.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/report/baseline.hpp>

namespace gradcheck::cli {
namespace {

constexpr std::string_view kClearLine = "\r\033[K";

std::string_view environment(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

Console::Console(std::FILE* out, bool verbose)
    : out_(out),
      is_terminal_(isatty(fileno(out)) != 0 && environment("TERM") != "dumb"),
      has_colour_(is_terminal_ && environment("NO_COLOR").empty()),
      verbose_(verbose) {}

std::string Console::painted(const std::string& text, Verdict verdict) const {
  constexpr std::array kCodes{"2", "32", "33", "1;31", "1;35"};  // In the order of Verdict.
  if (!has_colour_) return text;
  return fmt::format("\033[{}m{}\033[0m", kCodes.at(static_cast<std::size_t>(verdict)), text);
}

void Console::show_progress(double share, const std::string& label) {
  constexpr std::size_t kWidth = 24;
  if (!is_terminal_) return;
  show_text(fmt::format("[{:<{}}] {:.44}",
                        std::string(static_cast<std::size_t>(kWidth * share), '#'), kWidth,
                        detail::printable(label)));
}

void Console::show_text(const std::string& text) { show_painted(detail::printable_lines(text)); }

void Console::show_painted(const std::string& text) {
  write(fmt::format("{}{}", is_terminal_ ? kClearLine : "", text), out_);
}

void Console::show_result(const Result& result) {
  const std::string text =
      verbose_ || result.verdict > Verdict::Pass ? to_string(result) : summary(result);
  const std::string verdict = to_string(result.verdict);
  show_painted(painted(verdict, result.verdict) + text.substr(verdict.size()) + "\n");
}

void Console::show_totals(const detail::Report& report) {
  Index drawn = 0;
  for (const Result& result : report.cases)
    drawn += result.fuzz && result.shapes.empty() ? result.fuzz->cases : 0;
  const auto is_shrunk = [&](const Result& each) { return drawn > 0 && !each.shapes.empty(); };
  const auto total = [&](Verdict verdict) {
    const auto count = std::ranges::count_if(report.cases, [&](const Result& each) {
      return each.verdict == verdict && !is_shrunk(each);
    });
    const std::string text = fmt::format("{} {}", count, to_string(verdict));
    return count == 0 ? text : painted(text, verdict);
  };
  const Index shrunk = std::ranges::count_if(report.cases, is_shrunk);
  const std::string whole =
      drawn == 0 ? detail::count_of(std::ssize(report.cases), "case")
                 : fmt::format("{} and {}, of {}", detail::count_of(drawn, "drawn case"),
                               detail::count_of(shrunk, "distinct failure"),
                               detail::count_of(std::ssize(report.cases) - shrunk, "kernel"));
  const double seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  show_painted(fmt::format("\n{}: {}, {}, {}, {}, {} ({:.1f} s)\n", whole, total(Verdict::Pass),
                           total(Verdict::Fail), total(Verdict::Error),
                           total(Verdict::Inconclusive), total(Verdict::Skipped), seconds));
  for (const std::string& sentence : report.not_run)
    show_painted(painted(detail::printable(sentence), Verdict::Inconclusive) + "\n");
  if (report.is_partial) {
    show_painted(
        painted("The run was stopped, so this report is partial.\n", Verdict::Inconclusive));
  } else if (report.not_run.empty() && !report.cases.empty() &&
             overall_verdict(report.cases) == Verdict::Skipped) {
    show_text("Every case was skipped.\n");  // AddTests.cmake looks for this.
  }
}

void Console::show_changes(const std::vector<detail::CaseChange>& changes) {
  constexpr Index kMostListed = 10;
  show_text(changes.empty() ? "No change since the baseline.\n" : "\nSince the baseline:\n");
  for (auto first = changes.begin(); first != changes.end();) {
    const auto last =
        std::ranges::upper_bound(changes, first->change, {}, &detail::CaseChange::change);
    std::string title = to_string(first->change);
    std::ranges::replace(title, '_', ' ');
    const bool is_worse = detail::is_worse(first->change) || detail::is_loss(first->change);
    show_painted(
        fmt::format("  {} {}\n", last - first, is_worse ? painted(title, Verdict::Fail) : title));
    const auto end =
        is_worse || verbose_ ? last : first + std::min<Index>(last - first, kMostListed);
    for (; first != end; ++first)
      show_text(fmt::format("    {}{}{}\n", detail::printable(first->id),
                            first->note.empty() ? "" : ": ", first->note));
    if (end != last) show_text(fmt::format("    and {} more\n", last - end));
    first = last;
  }
}

}  // namespace gradcheck::cli
