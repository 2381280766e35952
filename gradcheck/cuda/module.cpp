// The module's entry, which device/cuda_platform.cpp calls.
#include <dlfcn.h>

#include <gradcheck/cuda/backend.hpp>
#include <gradcheck/cuda/thrust_runner.hpp>

using namespace gradcheck::detail;

namespace {

// The module is not linked with the driver, so that it loads where there is none.
ContextCalls driver_calls() {
  void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr) throw DeviceError(dlerror());
  return {reinterpret_cast<int (*)(void**)>(dlsym(driver, "cuCtxGetCurrent")),
          reinterpret_cast<int (*)(void*)>(dlsym(driver, "cuCtxSetCurrent"))};
}

}  // namespace

extern "C" __attribute__((visibility("default"))) void gradcheck_find_gpus(
    Platform::Backends& backends) {
  const auto make_runner = [](Backend& backend) {
    return make_thrust_runner([&backend](const auto& work) { backend.launch(work); });
  };
  backends = find_gpus(make_runner, driver_calls);
}
