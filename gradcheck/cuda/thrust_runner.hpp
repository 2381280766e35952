// Runs the engine's passes with Thrust, on the device system that its source is compiled for.
// Private.
#pragma once

#include <functional>
#include <memory>

#include <gradcheck/engine/passes/runner.hpp>

namespace gradcheck::detail {

/// Calls its argument with the device current, and waits for the device.
using OnDevice = std::function<void(const std::function<void()>&)>;

std::unique_ptr<PassRunner> make_thrust_runner(OnDevice on_device);

}  // namespace gradcheck::detail
