// What changed since an earlier run. Private.
#pragma once

#include <gradcheck/report/report.hpp>

namespace gradcheck::detail {

/// Cases are matched by id. The changes are in the order of Change, and then of the cases.
std::vector<CaseChange> changes_since(const Report& baseline, const Report& report);

inline bool is_worse(Change change) { return change <= Change::LessAccurate; }

}  // namespace gradcheck::detail
