#include <algorithm>
#include <filesystem>

#include <fcntl.h>
#include <sys/file.h>

#include <gradcheck/cli/output.hpp>
#include <gradcheck/cli/reporter.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/io/atomic_file.hpp>
#include <gradcheck/report/baseline.hpp>
#include <gradcheck/report/not_run.hpp>
#include <gradcheck/runner/channel.hpp>

namespace gradcheck::cli {
namespace {

using detail::Change;

// Beside a rolling baseline, for a report that does not renew it.
constexpr const char* kPartial = ".partial";
constexpr const char* kRejected = ".rejected";

std::array<std::optional<std::string>, 3> paths_of(const ReportOptions& options) {
  return {options.json, options.junit, options.html};
}

bool is_same_output(const std::string& a, const std::string& b) {
  if (is_standard_output(a) || is_standard_output(b))
    return is_standard_output(a) && is_standard_output(b);
  return detail::is_same_file(a, b);
}

void save(const std::string& path, const std::string& text) {
  if (!is_standard_output(path)) return detail::AtomicFile::write_text(path, text);
  write(text);
  if (std::ferror(own_output()) != 0) throw Error("cannot write to standard output");
}

bool has_change(const detail::Report& report, bool (*is_meant)(Change)) {
  return report.changes &&
         std::ranges::any_of(*report.changes, is_meant, &detail::CaseChange::change);
}

ExitStatus status_of(const detail::Report& report) {
  const Verdict verdict = overall_verdict(report.cases);
  if (report.changes ? has_change(report, detail::is_worse) : verdict >= Verdict::Fail)
    return kFailed;
  const bool is_undecided =
      report.is_partial || verdict == Verdict::Skipped || !report.not_run.empty() ||
      std::ranges::count(report.cases, Verdict::Inconclusive, &Result::verdict) > 0 ||
      has_change(report, detail::is_loss) || detail::has_compared_nothing(report);
  return is_undecided ? kUndecided : kPassed;
}

}  // namespace

Reporter::Reporter(const ReportOptions& options, const std::vector<std::string>& inputs)
    : options_(options),
      console_(std::ranges::any_of(paths_of(options), is_standard_output) ? stderr : own_output(),
               options.verbose) {
  require_harmless_paths(inputs);
  if (!options.baseline) return;
  if (!std::filesystem::exists(*options.baseline)) {
    if (!is_rolling() && !options.accept)
      detail::throw_error("{}: No such file or directory; --accept starts a baseline",
                          *options.baseline);
    console_.show_text(
        fmt::format("There is no {} yet, so this run starts the baseline.\n", *options.baseline));
  } else {
    baseline_ = detail::read_report(*options.baseline);
  }
}

bool Reporter::is_rolling() const {
  return options_.baseline && options_.json && is_same_output(*options_.baseline, *options_.json);
}

void Reporter::require_harmless_paths(std::vector<std::string> inputs) const {
  std::vector<std::string> outputs;
  for (const std::optional<std::string>& path : paths_of(options_)) {
    if (path) outputs.push_back(*path);
  }
  std::ranges::copy(options_.plugins.paths(), std::back_inserter(inputs));
  if (is_rolling()) {
    outputs.push_back(*options_.json + kPartial);
    if (!options_.accept) outputs.push_back(*options_.json + kRejected);
  } else if (options_.baseline) {
    (options_.accept ? outputs : inputs).push_back(*options_.baseline);
  }
  for (auto output = outputs.begin(); output != outputs.end(); ++output) {
    const auto is_it = [&](const std::string& path) { return is_same_output(*output, path); };
    if (const auto input = std::ranges::find_if(inputs, is_it); input != inputs.end())
      detail::throw_error("a report cannot go to {}: the run reads {}", *output, *input);
    if (std::any_of(outputs.begin(), output, is_it))
      detail::throw_error("two reports cannot both go to {}", *output);
    if (!is_standard_output(*output)) detail::AtomicFile::require_writable(*output);
  }
}

bool Reporter::has_other_conditions(const detail::Report& report) const {
  return baseline_ && !baseline_->selection.conditions.empty() &&
         baseline_->selection.conditions != detail::as_stored(report.selection.conditions);
}

// Another run, such as another shard, may have renewed it since this one read it.
void Reporter::renew_baseline(detail::Report report, const Writer& json) const {
  const std::string& path = *options_.baseline;
  // The file itself is replaced, so its folder holds the lock. Not every file system has locks.
  const auto folder =
      std::filesystem::weakly_canonical(std::filesystem::absolute(path)).parent_path();
  const detail::Descriptor lock(open(folder.c_str(), O_RDONLY | O_CLOEXEC));
  flock(lock.get(), LOCK_EX);
  if (std::filesystem::is_regular_file(path)) {
    detail::Report compared = report;
    report.carried = detail::compare_with_baseline(detail::read_report(path), compared);
  }
  save(path, json(report));
}

ExitStatus Reporter::finish(detail::Report report, const Writer& json) {
  detail::find_names_not_run(report);
  if (report.made.plugins.empty()) report.made.plugins = options_.plugins.paths();
  if (const auto plugin = options_.plugins.changed(); plugin && report.is_partial)
    detail::add_not_run(report, *plugin + " changed during the run, so no new worker could start");
  const Index unselected =
      baseline_ ? std::ssize(detail::compare_with_baseline(*baseline_, report)) : 0;
  const bool needs_accepting = has_change(report, detail::is_worse) ||
                               has_change(report, detail::is_loss) ||
                               detail::has_compared_nothing(report) || has_other_conditions(report);
  const bool renews = !report.is_partial && (options_.accept || (is_rolling() && !needs_accepting));

  // The files come first, since the terminal may be gone. None may cost another.
  std::vector<std::string> errors;
  const auto attempt = [&](const auto& saving) {
    try {
      saving();
      return true;
    } catch (const std::exception& error) {
      errors.emplace_back(error.what());
      return false;
    }
  };
  const auto try_saving = [&](const std::string& path, const Writer& text_of) {
    return attempt([&] { save(path, text_of(report)); });
  };
  std::string remark;
  if (renews) {
    if (attempt([&] { renew_baseline(report, json); }) && needs_accepting)
      remark = "These changes are accepted, and the baseline is renewed.\n";
  } else if (is_rolling()) {
    const std::string path = *options_.json + (report.is_partial ? kPartial : kRejected);
    if (try_saving(path, json)) {
      remark = fmt::format("The baseline is kept, and this report is in {}.{}\n", path,
                           report.is_partial ? "" : " To renew it, add --accept.");
    }
  }
  if (options_.json && !is_rolling()) try_saving(*options_.json, json);
  if (options_.junit) try_saving(*options_.junit, detail::junit_text);
  if (options_.html) try_saving(*options_.html, detail::html_text);

  console_.show_totals(report);
  if (baseline_) show_comparison(report, unselected);
  console_.show_text(remark);
  for (const std::string& error : errors) print_error(error);
  return errors.empty() ? status_of(report) : kBadUsage;
}

void Reporter::show_comparison(const detail::Report& report, Index unselected) {
  console_.show_changes(*report.changes);
  if (unselected > 0)
    console_.show_text(fmt::format("This run left out {} of the baseline.\n",
                                   detail::count_of(unselected, "case")));
  if (baseline_->is_partial) console_.show_text("The baseline is partial.\n");
  if (detail::has_compared_nothing(report)) {
    console_.show_text(
        fmt::format("{} Are the seed and the shapes the same?\n", detail::kComparedNothing));
  } else if (has_other_conditions(report)) {
    console_.show_text(fmt::format("The baseline was made with other flags: {}\n",
                                   baseline_->selection.conditions));
  }
}

}  // namespace gradcheck::cli
