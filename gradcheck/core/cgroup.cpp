#include <algorithm>
#include <fstream>
#include <string>

#include <gradcheck/core/cgroup.hpp>
#include <gradcheck/core/parse.hpp>

namespace gradcheck::detail {
namespace {

namespace fs = std::filesystem;

// "max", -1 and a file that is not there all mean no limit.
double limit_in(std::istream&& file) {
  double limit = 0;
  return file >> limit && limit > 0 ? limit : HUGE_VAL;
}

void tighten(CgroupLimits& limits, const fs::path& group) {
  for (const char* name : {"memory.max", "memory.limit_in_bytes"})
    limits.bytes = std::min(limits.bytes, limit_in(std::ifstream(group / name)));
  double quota = 0;
  double period = 0;
  if (std::ifstream(group / "cpu.max") >> quota >> period ||
      (std::ifstream(group / "cpu.cfs_quota_us") >> quota &&
       std::ifstream(group / "cpu.cfs_period_us") >> period)) {
    if (quota > 0) limits.cores = std::min(limits.cores, quota / period);
  }
}

}  // namespace

const CgroupLimits& CgroupLimits::of_this_process() {
  static const CgroupLimits limits = read("/");
  return limits;
}

// A line is "id:controllers:path", with no controllers in version 2. A container may see its own
// group at the top of the mount, and nothing at that path.
CgroupLimits CgroupLimits::read(const fs::path& root) {
  CgroupLimits limits;
  const fs::path mounts = root / "sys/fs/cgroup";
  tighten(limits, mounts);
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    for (const std::string_view controller : split(controllers, ",")) {
      if (!controller.empty() && controller != "memory" && controller != "cpu") continue;
      fs::path group = mounts / controller;
      tighten(limits, group);
      for (const fs::path& step : fs::path(path).relative_path()) tighten(limits, group /= step);
    }
  }
  return limits;
}

}  // namespace gradcheck::detail
