#include "tests/emulation/test_device.hpp"

#include <deque>

#include <gradcheck/cuda/backend.hpp>
#include <gradcheck/cuda/thrust_runner.hpp>

#include "ops/support/kernels.hpp"
#include "tests/emulation/machine.hpp"
#include "tests/support/gpu.hpp"

namespace gradcheck::testing {

const detail::Platform& new_test_platform() {
  static auto& platforms = *new std::deque<detail::Platform>;
  return platforms.emplace_back("test", [] {
    return detail::find_gpus([](detail::Backend& backend) {
      return detail::make_thrust_runner(
          [&backend](const auto& work) { backend.launch([&] { emulation::enqueue(work); }); });
    });
  });
}

Device gpu() {
  static const Device device = new_test_platform().device(0);
  return device;
}

Op gpu_catalogue(std::string_view name) {
  if (!catalogue(name).is_differentiable() || name == "cholesky" || name == "det" ||
      name == "solve")
    return catalogue(name);
  return ops::with_module_kernels(catalogue(name), gpu(), "libemulated_ops.so");
}

std::string gpu_plugin_prefix() { return "emulated_"; }

}  // namespace gradcheck::testing
