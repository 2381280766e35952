// The module's entry, which device/cuda_platform.cpp calls.
#include <gradcheck/cuda/backend.hpp>
#include <gradcheck/cuda/thrust_runner.hpp>

using namespace gradcheck::detail;

extern "C" __attribute__((visibility("default"))) void gradcheck_find_gpus(
    Platform::Backends& backends) {
  backends = find_gpus([](Backend& backend) {
    return make_thrust_runner([&backend](const auto& work) { backend.launch(work); });
  });
}
