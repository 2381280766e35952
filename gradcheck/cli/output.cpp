#include <fcntl.h>
#include <unistd.h>

#include <gradcheck/cli/output.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck::cli {

std::FILE* own_output() {
  static std::FILE* const file = [] {
    std::FILE* const kept = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "w");
    if (kept == nullptr) throw Error("standard output is closed");
    dup2(STDERR_FILENO, STDOUT_FILENO);
    return kept;
  }();
  return file;
}

bool is_standard_output(const std::optional<std::string>& path) {
  return path == "-" || path == "/dev/stdout" || path == "/dev/fd/1" || path == "/proc/self/fd/1";
}

void write(std::string_view bytes, std::FILE* to) {
  std::fwrite(bytes.data(), 1, bytes.size(), to);
  std::fflush(to);
}

void print(std::string_view text, std::FILE* to) { write(detail::printable_lines(text), to); }

void print_error(std::string_view message) {
  print(fmt::format("gradcheck: {}\n", message), stderr);
}

}  // namespace gradcheck::cli
