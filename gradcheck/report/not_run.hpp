// What a run was asked for by name, and did not do. Private.
#pragma once

#include <gradcheck/report/report.hpp>

namespace gradcheck::detail {

/// Unless the report has that sentence already.
void add_not_run(Report& report, const std::string& sentence);
void add_not_run(Report& report, std::string_view name, std::string_view why);

/// The devices that none of `ops` has a kernel for, and those whose kernels were all skipped. A
/// shard can tell that too.
void find_devices_not_run(Report& report, const std::vector<Op>& ops);
/// The ops and the properties that were skipped in each of their cases, if the report is whole.
void find_names_not_run(Report& report);

}  // namespace gradcheck::detail
