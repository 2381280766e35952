// The emulated machine's controls and gauges.
#pragma once

#include <array>
#include <cstddef>
#include <functional>

#include <cuda_runtime_api.h>

namespace gradcheck::emulation {

struct Machine {
  int driver_version = 1;
  int device_count = 2;
  std::size_t capacity = std::size_t{1} << 35U;
  /// What synchronising gives from now on, as after an illegal access.
  cudaError_t lasting_error = cudaSuccess;
  /// How many copies succeed before one fails, or -1 for all.
  int copies_until_failure = -1;

  /// -1 while the thread has no context.
  int current_device = -1;
  std::array<bool, 2> has_context{};
  std::size_t allocated = 0;
  std::size_t downloaded = 0;
};

Machine& machine();

/// Runs `work` at the next synchronisation. Only such work can touch the device's memory.
void enqueue(std::function<void()> work);

/// Leaves `status` for cudaGetLastError(), unless it is a success.
cudaError_t record(cudaError_t status);

}  // namespace gradcheck::emulation
