// What a container or a scheduler lets this process use. Private.
#pragma once

#include <cmath>
#include <filesystem>

namespace gradcheck::detail {

/// The tightest limits of the process's control groups and their ancestors, in version 1 or 2.
struct CgroupLimits {
  /// They are read once.
  static const CgroupLimits& of_this_process();
  /// From the /proc and /sys under `root`.
  static CgroupLimits read(const std::filesystem::path& root);

  double bytes = HUGE_VAL;
  /// CPU time per unit of time.
  double cores = HUGE_VAL;
};

}  // namespace gradcheck::detail
