// The JSON report.
#pragma once

#include <string>
#include <vector>

#include <gradcheck/suite/result.hpp>

namespace gradcheck {

/// `{"format": 1, "cases": [...]}`. docs/reference/reports.md lists the fields.
std::string to_json(const std::vector<Result>& results);

}  // namespace gradcheck
