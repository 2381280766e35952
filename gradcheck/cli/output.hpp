// The command's standard output, which no plug-in can print into.
#pragma once

#include <cstdio>
#include <string_view>

namespace gradcheck::cli {

/// The first call keeps the real standard output, and sends what else is printed to standard error.
std::FILE* own_output();

/// Flushes too.
void print(std::string_view text, std::FILE* to = own_output());

}  // namespace gradcheck::cli
