// The parts of a report that comparisons and gradient checks share. Private.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <gradcheck/compare/comparison.hpp>

namespace gradcheck::detail {

/// Each line starts with a newline and `indent`. `heading` is that of the actual values, and
/// `input` that of the input's, if the elements have them.
std::string element_table(const std::vector<WrongElement>& elements, std::string_view heading,
                          std::string_view indent, std::string_view input = "");

/// The largest errors and the percentiles, on one line.
std::string error_sizes(const Comparison& comparison);

/// All of to_string() after the verdict.
std::string details(const Comparison& comparison);

}  // namespace gradcheck::detail
