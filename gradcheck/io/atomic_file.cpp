#include <cerrno>

#include <unistd.h>

#include <gradcheck/core/text.hpp>
#include <gradcheck/io/atomic_file.hpp>

namespace gradcheck::detail {

namespace fs = std::filesystem;

void AtomicFile::require_writable(const fs::path& path) {
  // Opening a pipe and closing it would end its reader.
  if (!fs::is_fifo(path)) AtomicFile(path).require_no_error();
}

void AtomicFile::write_text(const fs::path& path, std::string_view text) {
  AtomicFile file(path);
  file.write(std::as_bytes(std::span(text)));
  file.commit();
}

AtomicFile::AtomicFile(const fs::path& path) : path_(path) {
  if (fs::is_regular_file(path)) path_ = fs::canonical(path);  // Keeps a symbolic link.
  if (fs::is_regular_file(path) || !fs::exists(path)) {
    draft_ = fmt::format("{}.{}.part", path_.string(), getpid());
  }
  stream_.open(draft_.empty() ? path_ : draft_, std::ios::binary);
  require_no_error();
}

AtomicFile::~AtomicFile() {
  std::error_code ignored;
  fs::remove(draft_, ignored);
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  stream_.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  require_no_error();
}

void AtomicFile::commit() {
  stream_.close();
  require_no_error();
  if (!draft_.empty()) fs::rename(draft_, path_);
}

void AtomicFile::require_no_error() const {
  if (!stream_) {
    throw_error("cannot write {}: {}", path_.string(), std::generic_category().message(errno));
  }
}

}  // namespace gradcheck::detail
