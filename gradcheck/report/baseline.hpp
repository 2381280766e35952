// What changed since an earlier run, and what a later one is compared with. Private.
#pragma once

#include <gradcheck/report/report.hpp>

namespace gradcheck::detail {

/// Sets the report's changes, standards and origins. Cases are matched by id, and the changes are
/// in the order of Change, then of the cases. Gives the baseline's cases that the run did not
/// select.
std::vector<CarriedCase> compare_with_baseline(const Report& baseline, Report& report);

/// The run had a baseline, and none of its cases is in it.
bool has_compared_nothing(const Report& report);
constexpr const char* kComparedNothing = "No case is in the baseline, so nothing was compared.";

inline bool is_worse(Change change) { return change <= Change::LessAccurate; }
/// A check that was made is no longer.
inline bool is_loss(Change change) {
  return change == Change::NewlyUndecided || change == Change::Gone;
}

}  // namespace gradcheck::detail
