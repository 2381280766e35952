#include <fcntl.h>
#include <unistd.h>

#include <gradcheck/cli/output.hpp>
#include <gradcheck/core/error.hpp>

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
  return path == "-" || path == "/dev/stdout";
}

void print(std::string_view text, std::FILE* to) {
  std::fwrite(text.data(), 1, text.size(), to);
  std::fflush(to);
}

}  // namespace gradcheck::cli
