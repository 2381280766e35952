#include <algorithm>
#include <map>
#include <set>

#include <gradcheck/core/text.hpp>
#include <gradcheck/report/baseline.hpp>
#include <gradcheck/report/case_change.hpp>

namespace gradcheck::detail {
namespace {

// A report of release 0.1 does not say, so its cases count as the ops' examples.
std::string origin_of(const Result& result, const Report& report) {
  if (report.origins.contains(result.id)) return report.origins.at(result.id);
  if (!report.selection.origin.empty()) return as_stored(report.selection.origin);
  return result.fuzz ? "fuzz" : fmt::format("check --seed {}", result.seed);
}

std::vector<CarriedCase> entries_of(const Report& baseline) {
  std::vector<CarriedCase> entries;
  for (const Result& result : baseline.cases) {
    const auto standard = baseline.standards.find(result.id);
    entries.push_back({standard == baseline.standards.end() ? result : standard->second,
                       origin_of(result, baseline)});
  }
  std::ranges::copy(baseline.carried, std::back_inserter(entries));
  return entries;
}

bool is_fuzzed_failure(const Result& result) { return result.fuzz && !result.shapes.empty(); }

/// Says why a case of the baseline is not in a run.
class Absence {
 public:
  explicit Absence(const Report& report) : report_(report) {
    for (const Result& result : report.cases) ops_.insert(as_stored(result.op));
    for (const std::string& op : report.selection.ops) selected_ops_.push_back(as_stored(op));
  }

  /// Nothing if the run did not look for it.
  std::optional<Change> change_of(const CarriedCase& entry) const {
    const Result& was = entry.result;
    if (report_.is_partial || !is_selected(was)) return std::nullopt;
    const std::string origin = origin_of(was, report_);
    const bool is_op_gone =
        !report_.shard && !origin.starts_with("replay") && !ops_.contains(was.op);
    if (is_op_gone) return Change::Gone;
    if (origin != entry.origin) return std::nullopt;
    if (!is_fuzzed_failure(was)) return Change::Gone;
    // While its kernel fails, other draws may find it again.
    const auto is_its_kernel_passing = [&](const Result& each) {
      return each.passed() && as_stored(each.op) == was.op && each.dtype == was.dtype &&
             each.device == was.device;
    };
    return std::ranges::any_of(report_.cases, is_its_kernel_passing) ? std::optional(Change::Fixed)
                                                                     : std::nullopt;
  }

 private:
  // The fuzzer's shards hold whole ops, whose failures are grouped.
  bool is_selected(const Result& result) const {
    const auto allows = [](const auto& list, const auto& item) {
      return list.empty() || std::ranges::count(list, item) > 0;
    };
    return allows(selected_ops_, result.op) && allows(report_.selection.dtypes, result.dtype) &&
           allows(report_.selection.devices, result.device) &&
           report_.shard.value_or(Shard()).owns(result.fuzz ? result.op : result.id);
  }

  const Report& report_;
  std::set<std::string> ops_;
  std::vector<std::string> selected_ops_;
};

}  // namespace

std::vector<CarriedCase> compare_with_baseline(const Report& baseline, Report& report) {
  const std::vector<CarriedCase> entries = entries_of(baseline);
  std::map<std::string_view, const CarriedCase*> before;
  for (const CarriedCase& entry : entries) before.emplace(entry.result.id, &entry);

  std::multimap<Change, CaseChange> changes;
  const auto add = [&](const CaseChange& change) { changes.emplace(change.change, change); };
  for (const Result& now : report.cases) {
    const auto was = before.find(as_stored(now.id));
    if (was == before.end()) {
      add(is_failing(now.verdict) ? CaseChange{now.id, Change::NewlyFailing, "a new case"}
                                  : CaseChange{now.id, Change::New, ""});
      continue;
    }
    const CarriedCase& entry = *was->second;
    if (const auto change = change_of(entry.result, now)) add(*change);
    if (auto standard = standard_after(entry.result, now))
      report.standards[now.id] = std::move(*standard);
    // An example that --shapes happens to name stays an example, so that its loss shows.
    if (!entry.origin.starts_with(origin_of(now, report))) report.origins[now.id] = entry.origin;
  }

  for (const Result& now : report.cases) before.erase(as_stored(now.id));
  const Absence absence(report);
  std::vector<CarriedCase> unselected;
  for (const CarriedCase& entry : entries) {
    const Result& was = entry.result;
    if (before.erase(was.id) == 0) continue;
    const std::optional<Change> change = absence.change_of(entry);
    if (!change) unselected.push_back(entry);
    // What never ran is no loss.
    if (change && was.verdict != Verdict::Skipped)
      add({was.id, *change, "was " + to_string(was.verdict)});
  }
  report.changes.emplace();
  for (auto& entry : changes) report.changes->push_back(std::move(entry.second));
  return unselected;
}

bool has_compared_nothing(const Report& report) {
  return report.changes && !report.cases.empty() &&
         std::ranges::count(*report.changes, Change::New, &CaseChange::change) ==
             std::ssize(report.cases);
}

}  // namespace gradcheck::detail
