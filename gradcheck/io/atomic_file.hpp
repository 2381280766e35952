// Writing a file whole or not at all. Private.
#pragma once

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

namespace gradcheck::detail {

/// Writes beside `path`, and replaces it on commit(). The file keeps its mode, its owner where that
/// is allowed, and the symbolic links to it. A pipe, a device or an open descriptor is appended to.
class AtomicFile {
 public:
  /// Throws now what writing would throw later, and leaves nothing behind.
  static void require_writable(const std::filesystem::path& path);

  static void write_text(const std::filesystem::path& path, std::string_view text);

  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void commit();

 private:
  void require(bool has_worked) const;

  std::filesystem::path path_;
  std::filesystem::path draft_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream_{nullptr, std::fclose};
};

/// Whether two paths lead to one file, which need not exist yet.
bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b);

}  // namespace gradcheck::detail
