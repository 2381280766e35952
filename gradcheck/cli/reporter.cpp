#include <algorithm>
#include <filesystem>
#include <set>

#include <gradcheck/cli/output.hpp>
#include <gradcheck/cli/reporter.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/io/atomic_file.hpp>
#include <gradcheck/report/baseline.hpp>

namespace gradcheck::cli {
namespace {

using detail::Change;

std::array<std::optional<std::string>, 3> paths_of(const ReportOptions& options) {
  return {options.json, options.junit, options.html};
}

void write(const std::string& path, const std::string& text) {
  if (is_standard_output(path)) return print(text);
  detail::AtomicFile::write_text(path, text);
}

ExitStatus status_of(const detail::Report& report) {
  const Verdict verdict = overall_verdict(report.cases);
  const auto has_change = [&](const auto& is_meant) {
    return report.changes &&
           std::ranges::any_of(*report.changes, is_meant, &detail::CaseChange::change);
  };
  if (report.changes ? has_change(detail::is_worse) : verdict >= Verdict::Fail) return kFailed;
  const bool is_undecided =
      report.is_partial || verdict == Verdict::Skipped ||
      std::ranges::count(report.cases, Verdict::Inconclusive, &Result::verdict) > 0 ||
      has_change([](Change change) { return change == Change::NewlyUndecided; });
  return is_undecided ? kUndecided : kPassed;
}

}  // namespace

Reporter::Reporter(const ReportOptions& options)
    : options_(options),
      console_(std::ranges::any_of(paths_of(options), is_standard_output) ? stderr : own_output(),
               options.verbose) {
  std::set<std::filesystem::path> taken;
  for (const std::optional<std::string>& path : paths_of(options)) {
    if (!path) continue;
    if (!is_standard_output(path)) detail::AtomicFile::require_writable(*path);
    if (!taken
             .insert(is_standard_output(path) ? "-"
                                              : std::filesystem::absolute(*path).lexically_normal())
             .second)
      detail::throw_error("two reports cannot both go to {}", *path);
  }
  // The first night of a baseline that each night replaces.
  if (options.baseline && options.baseline == options.json &&
      !std::filesystem::exists(*options.json)) {
    console_.show_text(
        fmt::format("There is no {} yet, so this run starts the baseline.\n", *options.json));
  } else if (options.baseline) {
    baseline_ = detail::read_report(*options.baseline);
  }
}

ExitStatus Reporter::finish(detail::Report report,
                            const std::function<std::string(const detail::Report&)>& json) {
  if (baseline_) report.changes = detail::changes_since(*baseline_, report);
  // The files come first, since the terminal may be gone.
  std::error_code ignored;
  const bool keeps_baseline =
      report.is_partial && options_.json && options_.baseline &&
      std::filesystem::equivalent(*options_.json, *options_.baseline, ignored);
  const std::string json_path = options_.json.value_or("") + (keeps_baseline ? ".partial" : "");
  if (options_.json) write(json_path, json(report));
  if (options_.junit) write(*options_.junit, detail::junit_text(report));
  if (options_.html) write(*options_.html, detail::html_text(report));
  console_.show_totals(report);
  if (keeps_baseline)
    console_.show_text(fmt::format("It is in {}, and the baseline is kept.\n", json_path));
  if (!baseline_) return status_of(report);
  console_.show_changes(*report.changes);
  if (baseline_->is_partial) console_.show_text("The baseline is partial.\n");
  const bool is_all_new =
      std::ranges::count(*report.changes, Change::New, &detail::CaseChange::change) ==
      std::ssize(report.cases);
  if (!is_all_new || report.cases.empty()) return status_of(report);
  console_.show_text(
      "No case is in the baseline, so nothing was compared. Are the seed and the shapes the "
      "same?\n");
  return kUndecided;
}

}  // namespace gradcheck::cli
