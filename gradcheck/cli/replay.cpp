// gradcheck replay
#include <algorithm>
#include <filesystem>

#include <gradcheck/cli/reporter.hpp>
#include <gradcheck/cli/running.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/report/not_run.hpp>
#include <gradcheck/runner/fuzz/trial_formats.hpp>
#include <gradcheck/runner/fuzz/trial_jobs.hpp>
#include <gradcheck/suite/case_labels.hpp>

namespace gradcheck::cli {
namespace {

namespace fs = std::filesystem;

// Hidden files are left out, since macOS and editors put them beside the real ones.
std::vector<std::string> files_in(const std::vector<std::string>& paths) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    if (!fs::is_directory(path)) {
      files.push_back(path);
      continue;
    }
    const Index first = std::ssize(files);
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path)) {
      if (entry.path().extension() == detail::kReplaySuffix &&
          !entry.path().filename().string().starts_with('.'))
        files.push_back(entry.path());
    }
    std::sort(files.begin() + first, files.end());
  }
  return files;
}

Result blank_result(const detail::Trial& trial, const Registry& registry, const std::string& file) {
  try {
    const GradientTestCase test_case = detail::case_of(trial, registry);
    detail::require_own_names(trial, registry);
    test_case.require_valid();
    Result blank = detail::CaseLabels::blank_result(test_case, trial.device);
    blank.replay = detail::replay_command(file, test_case.operation());
    return blank;
  } catch (const Error& error) {
    const bool is_known = std::ranges::count(registry.op_names(), trial.op) > 0;
    detail::throw_error(
        "{}: {}", file,
        is_known ? error.what()
                 : "its op '" + trial.op + "' is not loaded; name its plug-in with --plugin");
  }
}

}  // namespace

ExitStatus replay(const Library& library, const std::vector<std::string>& paths,
                  const RunOptions& options) {
  if (options.is_worker) return serve(detail::trial_handler(library.registry), options);
  Listing listing;
  const std::vector<std::string> files = files_in(paths);
  for (const std::string& file : files) {
    const detail::Trial trial = detail::read_replay(file);
    listing.work += listing.blanks.emplace_back(blank_result(trial, library.registry, file)).id;
    listing.jobs.push_back(detail::job_of(detail::Task::Replay, trial));
  }
  Reporter reporter(options, files);
  if (files.empty()) reporter.console().show_text("There is no replay file there.\n");
  detail::Report report = run_listing(listing, options, reporter.console());
  report.selection.origin = "replay";
  for (const std::string& path : paths)
    report.selection.origin +=
        " " + (fs::path(path) / "").lexically_normal().parent_path().string();
  for (std::size_t i = 0; i < report.cases.size(); ++i) {
    const std::string& file = files[report.positions[i]];
    if (report.cases[i].verdict == Verdict::Skipped && std::ranges::count(paths, file) > 0)
      detail::add_not_run(report, file, report.cases[i].message);
  }
  return reporter.finish(std::move(report));
}

}  // namespace gradcheck::cli
