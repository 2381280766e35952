#include <algorithm>
#include <map>

#include <gradcheck/core/text.hpp>
#include <gradcheck/report/baseline.hpp>

namespace gradcheck::detail {
namespace {

// Another order of summation moves an error by less than both of these.
constexpr double kLeastGrowth = 2;
constexpr double kLeastShareOfBudget = 1.0 / 16;

bool is_failing(Verdict verdict) { return verdict >= Verdict::Fail; }

// A known failure must not hide a new one in the same case.
std::optional<std::string> new_fault(const Result& was, const Result& now) {
  if (now.verdict > was.verdict) return "was fail";
  if (now.fuzz && was.fuzz && now.seed == was.seed && now.shapes.empty() &&
      now.fuzz->cases == was.fuzz->cases && now.fuzz->failed > was.fuzz->failed)
    return fmt::format("{} of its cases failed before, and {} do now", was.fuzz->failed,
                       now.fuzz->failed);
  for (const PropertyResult& property : now.properties) {
    const auto old = std::ranges::find(was.properties, property.name, &PropertyResult::name);
    if (!is_failing(property.verdict) || old == was.properties.end()) continue;
    if (old->verdict == Verdict::Pass) return property.name + " was pass";
    for (const Fault& fault : property.faults) {
      const auto is_same = [&](const Fault& each) {
        return each.tensor == as_stored(fault.tensor) && each.quantity == fault.quantity;
      };
      if (!old->faults.empty() && std::ranges::none_of(old->faults, is_same))
        return fmt::format("the {} of {} was right", fault.quantity, fault.tensor);
    }
  }
  return std::nullopt;
}

std::optional<CaseChange> change_of(const Result* was, const Result& now) {
  const auto as = [&](Change change, std::string note) {
    return CaseChange{now.id, change, std::move(note)};
  };
  if (was == nullptr)
    return is_failing(now.verdict) ? as(Change::NewlyFailing, "a new case") : as(Change::New, "");
  const std::string before = "was " + to_string(was->verdict);
  if (is_failing(now.verdict)) {
    if (!is_failing(was->verdict)) return as(Change::NewlyFailing, before);
    const std::optional<std::string> fault = new_fault(*was, now);
    return fault ? as(Change::NewlyFailing, *fault) : as(Change::StillFailing, "");
  }
  if (!now.passed()) {
    if (!was->passed() && !is_failing(was->verdict)) return std::nullopt;
    return as(Change::NewlyUndecided, before + ", is " + to_string(now.verdict));
  }
  if (is_failing(was->verdict)) return as(Change::Fixed, before);
  if (was->budget_used && now.budget_used > kLeastGrowth * *was->budget_used &&
      now.budget_used > *was->budget_used + kLeastShareOfBudget) {
    return as(Change::LessAccurate,
              fmt::format("its largest error grew from {:.1f}% to {:.1f}% of the budget",
                          100 * *was->budget_used, 100 * *now.budget_used));
  }
  return std::nullopt;
}

// What a result belongs to a shard by: its id, or for the fuzzer its op, whose failures are
// grouped.
const std::string& shard_key(const Result& result) { return result.fuzz ? result.op : result.id; }

}  // namespace

std::vector<CaseChange> changes_since(const Report& baseline, const Report& report) {
  std::map<std::string_view, const Result*> before;
  for (const Result& result : baseline.cases) before.emplace(result.id, &result);
  std::multimap<Change, CaseChange> changes;
  for (const Result& result : report.cases) {
    const auto was = before.find(as_stored(result.id));
    if (auto change = change_of(was == before.end() ? nullptr : was->second, result))
      changes.emplace(change->change, *change);
  }
  for (const Result& result : report.cases) before.erase(as_stored(result.id));
  for (const Result& result : baseline.cases) {
    if (before.erase(result.id) > 0 && !report.is_partial &&
        report.shard.value_or(Shard()).owns(shard_key(result)))
      changes.emplace(Change::Gone,
                      CaseChange{result.id, Change::Gone, "was " + to_string(result.verdict)});
  }
  std::vector<CaseChange> in_order;
  in_order.reserve(changes.size());
  for (auto& entry : changes) in_order.push_back(std::move(entry.second));
  return in_order;
}

}  // namespace gradcheck::detail
