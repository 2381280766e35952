// Writing a file whole or not at all. Private.
#pragma once

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <span>
#include <string_view>

namespace gradcheck::detail {

/// Writes beside `path`, and replaces it on commit(). A pipe or a device is written directly.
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
  void require_no_error() const;

  std::filesystem::path path_;
  std::filesystem::path draft_;
  std::ofstream stream_;
};

}  // namespace gradcheck::detail
