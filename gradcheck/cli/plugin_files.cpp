#include <algorithm>
#include <cstdint>
#include <fstream>
#include <sstream>

#include <sys/mman.h>
#include <sys/stat.h>

#include <gradcheck/cli/plugin_files.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck::cli {
namespace {

namespace fs = std::filesystem;

// Each worker has its own copy, and a plug-in may be installed beside a vendor's libraries.
constexpr std::uintmax_t kLargestNeighbour = std::uintmax_t{64} << 20U;

std::string stamp_of(const std::string& path) {
  struct stat file{};
  stat(path.c_str(), &file);
  return fmt::format("{} {} {} {}", file.st_ino, file.st_size, file.st_mtim.tv_sec,
                     file.st_mtim.tv_nsec);
}

struct Mapping {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  std::string rights;
  std::string file;
};

// A line is "begin-end rights offset device inode file".
std::vector<Mapping> private_mappings() {
  std::vector<Mapping> mappings;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    Mapping each;
    char dash = 0;
    std::string unused;
    std::istringstream words(line);
    words >> std::hex >> each.begin >> dash >> each.end >> each.rights >> unused >> unused >>
        unused >> std::ws;
    if (std::getline(words, each.file) && each.rights.starts_with('r') &&
        each.rights.ends_with('p'))
      mappings.push_back(each);
  }
  return mappings;
}

// Where the system forbids any step, the mapping stays. A sanitizer would object to memcpy.
void replace_by_copy(const Mapping& mapping) {
  const std::size_t size = mapping.end - mapping.begin;
  void* const copy =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (copy == MAP_FAILED) return;
  const int rights = PROT_READ | (mapping.rights[1] == 'w' ? PROT_WRITE : 0) |
                     (mapping.rights[2] == 'x' ? PROT_EXEC : 0);
  std::ifstream memory("/proc/self/mem", std::ios::binary);
  const bool is_replaced =
      memory.seekg(static_cast<std::streamoff>(mapping.begin))
          .read(static_cast<char*>(copy), size) &&
      mprotect(copy, size, rights) == 0 &&
      mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, mapping.begin) != MAP_FAILED;
  if (!is_replaced) munmap(copy, size);
}

}  // namespace

PluginFiles::PluginFiles(std::vector<std::string> paths) : paths_(std::move(paths)) {
  std::ranges::transform(paths_, std::back_inserter(stamps_), stamp_of);
}

std::optional<std::string> PluginFiles::changed() const {
  const auto path = std::ranges::mismatch(paths_, stamps_, {}, stamp_of).in1;
  return path == paths_.end() ? std::nullopt : std::optional(*path);
}

// Loading a copy of the file would be simpler, but it would not find its libraries by $ORIGIN.
void load_detached(const fs::path& plugin, const std::function<void()>& load) {
  const std::vector<Mapping> before = private_mappings();
  load();
  std::error_code ignored;
  const fs::path own = fs::canonical(plugin, ignored);
  for (const Mapping& mapping : private_mappings()) {
    const fs::path file = mapping.file;
    const bool is_brought = file.parent_path() == own.parent_path() &&
                            fs::file_size(file, ignored) <= kLargestNeighbour &&
                            std::ranges::count(before, mapping.file, &Mapping::file) == 0;
    if (file == own || is_brought) replace_by_copy(mapping);
  }
}

}  // namespace gradcheck::cli
