#include <cerrno>
#include <random>

#include <sys/stat.h>
#include <unistd.h>

#include <gradcheck/core/text.hpp>
#include <gradcheck/io/atomic_file.hpp>

namespace gradcheck::detail {

namespace fs = std::filesystem;

namespace {

// Such a name may lead to a log that the shell has opened, which must not be replaced.
bool names_a_descriptor(const std::string& path) {
  return path == "/dev/stdout" || path == "/dev/stderr" || path.starts_with("/dev/fd/") ||
         path.starts_with("/proc/self/fd/");
}

// Unlike canonical(), it follows a link to a file that does not exist yet.
fs::path behind_links(fs::path path) {
  constexpr int kMostLinks = 40;
  for (int link = 0; link < kMostLinks && fs::is_symlink(path); ++link)
    path = path.parent_path() / fs::read_symlink(path);
  return path;
}

}  // namespace

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  const auto place = [&](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(behind_links(path), ignored), ignored);
  };
  return fs::equivalent(a, b, ignored) || (!place(a).empty() && place(a) == place(b));
}

void AtomicFile::require_writable(const fs::path& path) {
  // Opening a pipe and closing it would end its reader.
  if (!fs::is_fifo(path)) const AtomicFile trial(path);
}

void AtomicFile::write_text(const fs::path& path, std::string_view text) {
  AtomicFile file(path);
  file.write(std::as_bytes(std::span(text)));
  file.commit();
}

AtomicFile::AtomicFile(const fs::path& path) : path_(path) {
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (path.empty() || names_a_descriptor(path) || (exists && !S_ISREG(old.st_mode))) {
    stream_.reset(std::fopen(path.c_str(), "ae"));
    require(stream_ != nullptr);
    return;
  }
  require(!exists || access(path.c_str(), W_OK) == 0);
  path_ = behind_links(path);
  // Not the process's id, which jobs in other containers share.
  draft_ = fmt::format("{}.{:08x}.part", path_.string(), std::random_device()());
  stream_.reset(std::fopen(draft_.c_str(), "wxe"));
  require(stream_ != nullptr);
  if (!exists) return;
  // Only root may give a file away, and some file systems have no modes.
  const int file = fileno(stream_.get());
  std::ignore = fchown(file, old.st_uid, old.st_gid) == 0 || fchown(file, -1, old.st_gid) == 0;
  fchmod(file, old.st_mode & ACCESSPERMS);
}

AtomicFile::~AtomicFile() {
  std::error_code ignored;
  fs::remove(draft_, ignored);
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  require(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, stream_.get()) == 1);
}

void AtomicFile::commit() {
  require(std::fflush(stream_.get()) == 0);
  // After a power cut, the name must not lead to contents that never reached the disk.
  require(draft_.empty() || fsync(fileno(stream_.get())) == 0 || errno == EINVAL);
  require(std::fclose(stream_.release()) == 0);
  require(draft_.empty() || std::rename(draft_.c_str(), path_.c_str()) == 0);
}

void AtomicFile::require(bool has_worked) const {
  if (!has_worked)
    throw_error("cannot write {}: {}", path_.string(), std::generic_category().message(errno));
}

}  // namespace gradcheck::detail
