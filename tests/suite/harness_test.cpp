#include <stdexcept>

#include <gradcheck/core/text.hpp>

#include "tests/support/gpu_testing.hpp"

namespace gradcheck::testing {
namespace {

HardwareHarness three_devices() {
  return HardwareHarness({Device::cpu(), gpu(), Device::cuda(999), Device::cpu()});
}

TEST_CASE("the harness finds the CPU and lists CUDA, with what each is or why it is missing") {
  const std::vector<DeviceTestTarget> targets = HardwareHarness().targets();
  REQUIRE(targets.size() >= 2);
  CHECK(targets[0].name == "cpu");
  CHECK(targets[0].available);
  CHECK(targets[1].name == "cuda");
  for (const DeviceTestTarget& target : targets) {
    CHECK(target.reason.empty() == target.available);
    CHECK(target.description.empty() != target.available);
  }
  CHECK(DeviceTestTarget("gpu").device == Device::cuda(0));
  CHECK(DeviceTestTarget("cuda:0").name == "cuda");
  CHECK_THAT(to_string(DeviceTestTarget("cuda:999")), Mentions("cuda:999: not available: "));
  CHECK_ERROR(DeviceTestTarget("tpu"), "expected cpu, cuda, cuda:N or gpu");
}

TEST_CASE("a body runs once on each available device, and the rest are skipped") {
  std::vector<std::string> visited;
  const HarnessReport report =
      three_devices().run([&](const DeviceTestTarget& target) { visited.push_back(target.name); });
  CHECK(visited == std::vector<std::string>{"cpu", "test"});
  CHECK(report.passed());
  CHECK_THAT(to_string(report), Mentions("cpu: pass\ntest: pass\ncuda:999: skipped: "));

  const HarnessReport nowhere =
      HardwareHarness({Device::cuda(999)}).run([](const auto&) { return true; });
  CHECK(nowhere.verdict() == Verdict::Skipped);
  CHECK_FALSE(nowhere.passed());
}

TEST_CASE("a failure names its device, and does not stop the others") {
  const HarnessReport thrown = three_devices().run([](const DeviceTestTarget& target) {
    if (target.device.is_cpu()) throw std::runtime_error("broken");
  });
  CHECK(thrown.verdict() == Verdict::Error);
  CHECK_THAT(to_string(thrown), Mentions("cpu: error: the body threw: broken\ntest: pass"));

  const HarnessReport refused =
      three_devices().run([](const auto& target) { return target.device.is_cpu(); });
  CHECK_THAT(to_string(refused), Mentions("cpu: pass\ntest: fail"));

  const Op op = gpu_catalogue("tanh").with_backward(
      DType::F32, gpu(), gpu_catalogue("relu").backward(DType::F32, gpu()));
  const GradientTestCase test_case(op, DType::F32, {{5}});
  const HarnessReport checked = three_devices().run(
      [&](const auto& target) { return test_case.with_device(target.device).run(); });
  CHECK(checked.verdict() == Verdict::Fail);
  CHECK_THAT(to_string(checked), Mentions("cpu: pass\ntest: fail") && Mentions("over budget"));

  const HarnessReport unpinned = three_devices().run([&](const auto&) { return test_case.run(); });
  CHECK_THAT(to_string(unpinned), Mentions("cpu: error: the body gave a result for test"));
}

TEST_CASE("hidden: a Catch2 body that fails on one device", "[.]") {
  on_each_device(three_devices(),
                 [](const DeviceTestTarget& target) { REQUIRE_FALSE(target.device.is_cpu()); });
}

TEST_CASE("Catch2 names the device of a failure, goes on, and warns of skips") {
  const std::string program = std::filesystem::read_symlink("/proc/self/exe");
  const Outcome outcome = run_shell(detail::shell_word(program) + " 'hidden: a Catch2 body*'");
  CHECK(outcome.status != 0);
  CHECK_THAT(outcome.out, Mentions("device: cpu: ") && Mentions("skipped on cuda:999") &&
                              Mentions("assertions: 2 | 1 passed | 1 failed"));
}

}  // namespace
}  // namespace gradcheck::testing
