// The command's standard output, which no plug-in can print into.
#pragma once

#include <cstdio>
#include <optional>
#include <string>
#include <string_view>

namespace gradcheck::cli {

/// The first call keeps the real standard output, and sends what else is printed to standard error.
std::FILE* own_output();

/// Whether a path that the user gave means standard output.
bool is_standard_output(const std::optional<std::string>& path);

/// Flushes too.
void print(std::string_view text, std::FILE* to = own_output());

}  // namespace gradcheck::cli
