// The end of a run: its totals, its changes, its files and its exit status.
#pragma once

#include <gradcheck/cli/commands.hpp>
#include <gradcheck/cli/console.hpp>

namespace gradcheck::cli {

class Reporter {
 public:
  using Writer = std::function<std::string(const detail::Report&)>;

  /// Reads the baseline and tries the paths, so that bad usage shows before any work is done. No
  /// report may replace a plug-in, or one of the `inputs` that the run reads.
  explicit Reporter(const ReportOptions& options, const std::vector<std::string>& inputs = {});

  Console& console() { return console_; }
  /// `json` gives the JSON report's text.
  ExitStatus finish(detail::Report report, const Writer& json = detail::json_text);

 private:
  /// Whether --json names the baseline, so that each run renews it.
  bool is_rolling() const;
  void require_harmless_paths(std::vector<std::string> inputs) const;
  /// Whether the baseline is of a run with another config, or one that fuzzed otherwise.
  bool has_other_conditions(const detail::Report& report) const;
  void renew_baseline(detail::Report report, const Writer& json) const;
  void show_comparison(const detail::Report& report, Index unselected);

  const ReportOptions& options_;
  std::optional<detail::Report> baseline_;
  Console console_;
};

}  // namespace gradcheck::cli
