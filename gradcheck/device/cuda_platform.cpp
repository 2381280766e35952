// Finds the GPUs through the module in gradcheck/cuda/, which is loaded when one is first asked
// about.
#include <gradcheck/device/module.hpp>
#include <gradcheck/device/platform.hpp>

namespace gradcheck::detail {

const Platform& Platform::cuda() {
  // Never destroyed: the CUDA runtime may have shut down by then.
  static const auto* const platform = new Platform("cuda", []() -> Backends {
#ifdef GRADCHECK_CUDA_MODULE
    Backends backends;
    module_function<void(Backends&)>(GRADCHECK_CUDA_MODULE, "gradcheck_find_gpus")(backends);
    return backends;
#else
    throw Error("this build has no CUDA back end");
#endif
  });
  return *platform;
}

}  // namespace gradcheck::detail
