// Joining the reports of a run's shards. Private.
#pragma once

#include <gradcheck/report/report.hpp>

namespace gradcheck::detail {

/// The report that the unsharded run gives. Throws unless the files are each shard of one run,
/// whole and once. A report with no shard is 1/1.
Report merge_reports(const std::vector<std::string>& paths);

}  // namespace gradcheck::detail
