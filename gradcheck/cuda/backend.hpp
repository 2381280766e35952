// The back end of a GPU, through the CUDA runtime. Private.
#pragma once

#include <functional>
#include <memory>

#include <gradcheck/device/platform.hpp>

namespace gradcheck::detail {

using MakeRunner = std::function<std::unique_ptr<PassRunner>(Backend&)>;

/// The driver's cuCtxGetCurrent and cuCtxSetCurrent. The runtime can only go back to a device, and
/// makes a context there if there was none.
struct ContextCalls {
  int (*get_current)(void** context);
  int (*set_current)(void* context);
};

/// One for each GPU. Throws an Error that says why, if there is none. `driver` is called only
/// if there is one.
Platform::Backends find_gpus(const MakeRunner& make_runner,
                             const std::function<ContextCalls()>& driver);

}  // namespace gradcheck::detail
