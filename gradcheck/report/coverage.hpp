// Which kernels each op has, and whether their checks passed. Private.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <gradcheck/report/report.hpp>

namespace gradcheck::detail {

enum class Support : std::uint8_t {
  Implemented,    ///< There is a kernel, and each of its cases passed.
  Partial,        ///< There is a kernel, and some case of it did not pass.
  Unchecked,      ///< There is a kernel, and none of its cases could run.
  Missing,        ///< There is no kernel.
  NotApplicable,  ///< The op has no gradient in this dtype.
};

/// The rows and columns of a coverage table.
struct CoverageScope {
  std::vector<Op> ops;
  std::vector<DType> dtypes;
  std::vector<Device> devices;
};

/// What can be said without running anything: Unchecked if there is a kernel to check.
Support declared_support(const Op& op, DType dtype, Device device);

/// The table, why any kernel is partial or unchecked, and the ops' exemptions.
std::string coverage_text(const CoverageScope& scope, const std::vector<Result>& results);

/// The JSON report, with `coverage` and `exemptions` added. docs/reference/command-line.md lists
/// the fields.
std::string coverage_json(const CoverageScope& scope, const Report& run);

}  // namespace gradcheck::detail
