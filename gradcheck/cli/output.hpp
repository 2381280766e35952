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

/// As it is. Flushes too.
void write(std::string_view bytes, std::FILE* to = own_output());
/// For people: a control character in a name cannot steer their terminal.
void print(std::string_view text, std::FILE* to = own_output());
void print_error(std::string_view message);

}  // namespace gradcheck::cli
