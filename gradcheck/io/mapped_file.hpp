// A file's bytes, which are read only when they are touched. Private.
#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

namespace gradcheck::detail {

struct MappedFile {
  /// Throws an Error that gives the cause, but not the path.
  static MappedFile open(const std::filesystem::path& path);

  std::string_view bytes;
  /// The bytes last as long as a copy of this does.
  std::shared_ptr<const void> owner{};
};

}  // namespace gradcheck::detail
