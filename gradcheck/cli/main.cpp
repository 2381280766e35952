#include <filesystem>

#include <gradcheck/cli/entry.hpp>

int main(int argc, char** argv) {
  std::error_code ignored;  // Without /proc, starting a worker fails and says so.
  return gradcheck::cli::run({argv + 1, argv + argc},
                             {argv[0], {std::filesystem::read_symlink("/proc/self/exe", ignored)}});
}
