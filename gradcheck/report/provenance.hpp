// When, where and by what a report was made. Private.
#pragma once

#include <string>
#include <vector>

namespace gradcheck::detail {

/// All empty for a report of release 0.1.
struct Provenance {
  /// With no plug-ins.
  static Provenance here_and_now();

  /// In UTC: "2027-01-02T03:04:05Z".
  std::string time{};
  std::string version{};
  std::vector<std::string> plugins{};
  /// "name (Linux x86_64)". Merged shards may have several.
  std::vector<std::string> machines{};
};

}  // namespace gradcheck::detail
