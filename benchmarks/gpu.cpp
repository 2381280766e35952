// Checks one large softmax on the GPU twice: with the probes there, and with them on the host.
//
// usage: gpu_benchmark [SHAPE [DEVICE]]
#include <chrono>
#include <iostream>

#include <fmt/format.h>

#include <gradcheck/gradcheck.hpp>

using namespace gradcheck;

namespace {

struct Timing {
  Result result;
  /// All of run(), from drawing the inputs on.
  double seconds;
};

Timing time(std::string_view label, const GradientTestCase& test_case) {
  const auto start = std::chrono::steady_clock::now();
  const Result result = test_case.run();
  const double seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  std::cout << fmt::format("{:<22}{:>8.2f} s   {}\n", label, seconds,
                           result.passed() ? summary(result) : to_string(result))
            << std::flush;
  return {result, seconds};
}

int run(const std::vector<Shape>& shapes, const DeviceTestTarget& target) {
  std::cout << DeviceTestTarget(Device::cpu()) << '\n' << target << '\n';
  if (!target.available) return 3;
  const auto softmax = [&](const std::vector<Shape>& of) {
    return GradientTestCase("softmax", DType::BF16, of).with_device(target.device);
  };
  // The first case also creates the context and loads the kernels.
  const Timing first = time("first, small case", softmax({{64, 1024}}));
  const Timing on_device = time("probes on the device", softmax(shapes));
  const Timing on_host =
      time("probes on the host", softmax(shapes).with_config({.probe_on_host = true}));
  std::cout << fmt::format("host / device         {:>8.1f}\n", on_host.seconds / on_device.seconds);
  const bool is_valid = first.result.passed() && on_device.result.passed() &&
                        on_host.result.passed() && on_device.result.probe_device == target.device;
  return is_valid ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(parse_shapes(argc > 1 ? argv[1] : "16384x4096"),
               DeviceTestTarget(argc > 2 ? argv[2] : "gpu"));
  } catch (const std::exception& error) {
    std::cerr << "gpu_benchmark: " << error.what() << '\n';
    return 2;
  }
}
