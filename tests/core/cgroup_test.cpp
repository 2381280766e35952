#include <gradcheck/core/cgroup.hpp>

#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

detail::CgroupLimits limits_of(const std::string& memberships,
                               const std::vector<std::pair<std::string, std::string>>& files) {
  const Scratch root;
  const auto write = [&](const std::string& name, const std::string& text) {
    std::filesystem::create_directories(std::filesystem::path(root.path(name)).parent_path());
    root.write(name, text + "\n");
  };
  write("proc/self/cgroup", memberships);
  for (const auto& [name, text] : files) write("sys/fs/cgroup/" + name, text);
  return detail::CgroupLimits::read(root.path(""));
}

TEST_CASE("a Slurm task has the limits of its job") {
  const auto limits = limits_of("0::/slurm/job_7/step_0/task_0",
                                {{"slurm/memory.max", "9000"},
                                 {"slurm/job_7/memory.max", "4000"},
                                 {"slurm/job_7/cpu.max", "250000 100000"},
                                 {"slurm/job_7/step_0/task_0/memory.max", "max"},
                                 {"slurm/job_7/step_0/task_0/cpu.max", "max 100000"},
                                 {"slurm/job_8/memory.max", "1"}});
  CHECK(limits.bytes == 4000);
  CHECK(limits.cores == 2.5);
}

TEST_CASE("version 1 has a tree for each controller, and a container sees only its top") {
  const auto limits =
      limits_of("5:memory:/slurm/job_7\n3:cpu,cpuacct:/docker/abc\n1:name=systemd:/",
                {{"memory/memory.limit_in_bytes", "9223372036854771712"},
                 {"memory/slurm/job_7/memory.limit_in_bytes", "4000"},
                 {"cpu/cpu.cfs_quota_us", "50000"},
                 {"cpu/cpu.cfs_period_us", "100000"}});
  CHECK(limits.bytes == 4000);
  CHECK(limits.cores == 0.5);
}

TEST_CASE("a group may have no limit") {
  const auto limits = limits_of(
      "3:cpu:/\n0::/",
      {{"memory.max", "max"}, {"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100000"}});
  CHECK(limits.bytes == HUGE_VAL);
  CHECK(limits.cores == HUGE_VAL);
}

}  // namespace
}  // namespace gradcheck::testing
