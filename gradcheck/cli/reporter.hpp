// The end of a run: its totals, its changes, its files and its exit status.
#pragma once

#include <gradcheck/cli/commands.hpp>
#include <gradcheck/cli/console.hpp>

namespace gradcheck::cli {

class Reporter {
 public:
  /// Reads the baseline and tries the paths, so that bad usage shows before any work is done.
  explicit Reporter(const ReportOptions& options);

  Console& console() { return console_; }
  /// `json` gives the JSON report's text.
  ExitStatus finish(
      detail::Report report,
      const std::function<std::string(const detail::Report&)>& json = detail::json_text);

 private:
  const ReportOptions& options_;
  std::optional<detail::Report> baseline_;
  Console console_;
};

}  // namespace gradcheck::cli
