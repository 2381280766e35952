#include "tests/emulation/test_device.hpp"

#include <deque>

#include <gradcheck/cuda/backend.hpp>
#include <gradcheck/cuda/thrust_runner.hpp>

#include "ops/support/kernels.hpp"
#include "tests/emulation/machine.hpp"
#include "tests/support/gpu.hpp"

namespace gradcheck::testing {

namespace {

using emulation::machine;

// A context is the address of its device's flag.
int get_context(void** context) {
  const int device = machine().current_device;
  *context = device < 0 ? nullptr : &machine().has_context.at(device);
  return 0;
}

int set_context(void* context) {
  machine().current_device =
      context == nullptr ? -1 : static_cast<bool*>(context) - machine().has_context.data();
  return 0;
}

std::unique_ptr<detail::PassRunner> make_runner(detail::Backend& backend) {
  return detail::make_thrust_runner(
      [&backend](const auto& work) { backend.launch([&] { emulation::enqueue(work); }); });
}

}  // namespace

const detail::Platform& new_test_platform() {
  static auto& platforms = *new std::deque<detail::Platform>;
  return platforms.emplace_back("test", [] {
    return detail::find_gpus(make_runner,
                             [] { return detail::ContextCalls{get_context, set_context}; });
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
