#include <algorithm>

#include <gradcheck/core/text.hpp>
#include <gradcheck/report/case_change.hpp>

namespace gradcheck::detail {
namespace {

// Another order of summation moves an error by less than both of these.
constexpr double kLeastGrowth = 2;
constexpr double kLeastShareOfBudget = 1.0 / 16;
// A fault that depends on a race, or on the fuzzer's draws, varies by more.
constexpr double kLeastGrowthOfFault = 4;
constexpr Index kLeastMoreWrong = 4;

bool is_decided(Verdict verdict) { return verdict == Verdict::Pass || is_failing(verdict); }

// The gravest, since a Python op may be checked in several runs.
const PropertyResult* property_named(const Result& result, const std::string& name) {
  const PropertyResult* found = nullptr;
  for (const PropertyResult& each : result.properties) {
    if (as_stored(each.name) != as_stored(name)) continue;
    if (found == nullptr || is_less_grave(found->verdict, each.verdict)) found = &each;
  }
  return found;
}

bool has_checked_any(const Result& result) {
  return std::ranges::any_of(result.properties,
                             [](const auto& each) { return each.verdict != Verdict::Skipped; });
}

Result with_properties_of(const Result& other, Result result) {
  const auto is_extra = [&](const auto& each) { return !property_named(other, each.name); };
  if (!has_checked_any(other) || !has_checked_any(result) ||
      std::erase_if(result.properties, is_extra) == 0)
    return result;
  result.verdict = Verdict::Skipped;
  for (const PropertyResult& each : result.properties)
    result.verdict = graver(result.verdict, each.verdict);
  return result;
}

double worst_error(const Fault& fault) {
  return fault.worst.empty() ? 0 : fault.worst.front().budget_used;
}

// A property may find several faults in one tensor, as in one layout after another.
std::optional<std::string> growth_of(const Fault& fault, const std::vector<Fault>& known) {
  std::optional<Index> count;
  double error = 0;
  for (const Fault& each : known) {
    if (as_stored(each.tensor) != as_stored(fault.tensor) || each.quantity != fault.quantity)
      continue;
    count = std::max(count.value_or(0), each.count);
    error = std::max(error, worst_error(each));
  }
  const std::string subject = fmt::format("the {} of {}", fault.quantity, fault.tensor);
  if (!count) return subject + " was right";
  if (fault.count > 2 * *count && fault.count >= *count + kLeastMoreWrong) {
    return fmt::format(
        "{} had {}, and has {}", subject,
        *count == 0 ? "a bias" : count_of(*count, "wrong element"),
        *count == 0 ? count_of(fault.count, "wrong element") : std::to_string(fault.count));
  }
  if (worst_error(fault) > kLeastGrowthOfFault * std::max(error, 1.0)) {
    return fmt::format("the largest error in {} grew from {:.3g} to {:.3g} budgets", subject, error,
                       worst_error(fault));
  }
  return std::nullopt;
}

bool fails_more_often(const Result& was, const Result& now) {
  if (!was.fuzz || !now.fuzz || !now.shapes.empty()) return false;
  if (now.seed == was.seed && now.fuzz->cases == was.fuzz->cases)
    return now.fuzz->failed > was.fuzz->failed;
  const double expected =
      static_cast<double>(was.fuzz->failed + 1) * now.fuzz->cases / was.fuzz->cases;
  return now.fuzz->failed > kLeastGrowthOfFault * expected + kLeastMoreWrong;
}

// A known failure must not hide a new one in the same case, or its own growth.
std::optional<std::string> new_fault(const Result& was, const Result& now) {
  if (now.verdict != was.verdict) return "was " + to_string(was.verdict);
  if (fails_more_often(was, now)) {
    return fmt::format("{} of its {} cases failed before, and {} of {} do now", was.fuzz->failed,
                       was.fuzz->cases, now.fuzz->failed, now.fuzz->cases);
  }
  for (const PropertyResult& property : now.properties) {
    if (!is_failing(property.verdict) || &property != property_named(now, property.name)) continue;
    const PropertyResult* const old = property_named(was, property.name);
    if (old == nullptr) return property.name + " was not checked";
    if (old->verdict != property.verdict) return property.name + " was " + to_string(old->verdict);
    // A baseline need not list its faults.
    if (old->faults.empty() && old->message.empty()) continue;
    for (const Fault& fault : property.faults) {
      if (auto growth = growth_of(fault, old->faults)) return growth;
    }
  }
  return std::nullopt;
}

std::optional<std::string> lost_property(const Result& was, const Result& now) {
  for (const PropertyResult& old : was.properties) {
    const PropertyResult* const property = property_named(now, old.name);
    if (property != nullptr && is_decided(old.verdict) && !is_decided(property->verdict))
      return fmt::format("{} was {}, is {}", old.name, to_string(old.verdict),
                         to_string(property->verdict));
  }
  return std::nullopt;
}

// All that may change by too little to be reported.
std::vector<double> measures_of(const Result& result) {
  std::vector<double> measures{result.budget_used.value_or(0)};
  if (result.fuzz) measures.push_back(result.fuzz->failed);
  for (const PropertyResult& property : result.properties) {
    for (const Fault& fault : property.faults)
      measures.insert(measures.end(), {static_cast<double>(fault.count), worst_error(fault)});
  }
  return measures;
}

}  // namespace

std::optional<CaseChange> change_of(const Result& whole_was, const Result& now) {
  const Result was = with_properties_of(now, whole_was);
  const auto as = [&](Change change, std::string note) {
    return CaseChange{now.id, change, std::move(note)};
  };
  const std::string before = "was " + to_string(was.verdict);
  if (!is_decided(now.verdict)) {
    if (!is_decided(was.verdict)) return std::nullopt;
    return as(Change::NewlyUndecided, before + ", is " + to_string(now.verdict));
  }
  if (is_failing(now.verdict)) {
    if (!is_failing(was.verdict)) return as(Change::NewlyFailing, before);
    if (const auto fault = new_fault(was, now)) return as(Change::NewlyFailing, *fault);
  }
  if (was.budget_used && now.budget_used > kLeastGrowth * *was.budget_used &&
      now.budget_used > *was.budget_used + kLeastShareOfBudget) {
    return as(Change::LessAccurate,
              fmt::format("its largest error grew from {:.1f}% to {:.1f}% of the budget",
                          100 * *was.budget_used, 100 * *now.budget_used));
  }
  if (const auto lost = lost_property(was, now)) return as(Change::NewlyUndecided, *lost);
  if (is_failing(now.verdict)) return as(Change::StillFailing, "");
  return is_failing(was.verdict) ? std::optional(as(Change::Fixed, before)) : std::nullopt;
}

std::optional<Result> standard_after(const Result& was, const Result& now) {
  const auto is_reported = [](const std::optional<CaseChange>& found) {
    return found && found->change != Change::StillFailing;
  };
  const Result shared_was = with_properties_of(now, was);
  const Result shared_now = with_properties_of(was, now);
  const bool has_drifted = measures_of(shared_was) != measures_of(shared_now) &&
                           !is_reported(change_of(was, now)) &&
                           !is_reported(change_of(now, shared_was));
  Result standard = has_drifted ? was : now;
  for (const PropertyResult& property : (has_drifted ? now : was).properties) {
    if (!has_checked_any(now) || property_named(standard, property.name) != nullptr) continue;
    standard.properties.push_back(property);
    standard.verdict = graver(standard.verdict, property.verdict);
  }
  const bool differs = has_drifted || standard.properties.size() > now.properties.size();
  return differs ? std::optional(standard) : std::nullopt;
}

}  // namespace gradcheck::detail
