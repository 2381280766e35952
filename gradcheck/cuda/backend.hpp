// The back end of a GPU, through the CUDA runtime. Private.
#pragma once

#include <functional>
#include <memory>

#include <gradcheck/device/platform.hpp>

namespace gradcheck::detail {

using MakeRunner = std::function<std::unique_ptr<PassRunner>(Backend&)>;

/// One for each GPU. Throws an Error that says why, if there is none.
Platform::Backends find_gpus(const MakeRunner& make_runner);

}  // namespace gradcheck::detail
