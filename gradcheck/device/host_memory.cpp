#include <algorithm>

#include <sys/resource.h>
#include <unistd.h>

#include <gradcheck/core/cgroup.hpp>
#include <gradcheck/device/host_memory.hpp>

namespace gradcheck::detail {

double host_memory_limit() {
  double limit =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  if (rlimit process{}; getrlimit(RLIMIT_AS, &process) == 0) {
    limit = std::min(limit, static_cast<double>(process.rlim_cur));
  }
  return std::min(limit, CgroupLimits::of_this_process().bytes);
}

}  // namespace gradcheck::detail
