// Keeps a run sound while its plug-ins are rebuilt.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace gradcheck::cli {

/// The plug-ins' files, as they were when this was made.
class PluginFiles {
 public:
  PluginFiles() = default;
  explicit PluginFiles(std::vector<std::string> paths);

  const std::vector<std::string>& paths() const { return paths_; }
  /// One that has been written or replaced since.
  std::optional<std::string> changed() const;

 private:
  std::vector<std::string> paths_;
  std::vector<std::string> stamps_;
};

/// Calls `load`, and then puts copies in place of the pages of the plug-in, and of the libraries
/// that it brought from its own folder. Writing to a mapped file would change or take away its
/// code.
void load_detached(const std::filesystem::path& plugin, const std::function<void()>& load);

}  // namespace gradcheck::cli
