// The part of CUDA's language that the project's kernels use, for the test device.
#pragma once

#include <cmath>
#include <functional>
#include <tuple>
#include <utility>

#include <cuda_runtime_api.h>

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names.
#define __global__
#define __device__
#define __host__
#define __shared__ static  // Blocks run one after another.
void __syncthreads();
// NOLINTEND(bugprone-reserved-identifier)

struct dim3 {
  dim3(unsigned x = 1) : x(x) {}
  unsigned x;
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

/// Threads take turns only at barriers.
template <class T>
T atomicAdd(T* sum, T term) {
  return std::exchange(*sum, *sum + term);
}

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  std::size_t dynamicSmemBytes = 0;
  cudaStream_t stream = nullptr;
};

namespace gradcheck::emulation {
cudaError_t launch(const cudaLaunchConfig_t& config, const std::function<void()>& thread);
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments&&... arguments) {
  const std::tuple<Parameters...> copies(std::forward<Arguments>(arguments)...);
  return gradcheck::emulation::launch(*config, [kernel, copies] { std::apply(kernel, copies); });
}

namespace gradcheck::emulation {

/// The build turns `kernel<<<config>>>(arguments)` into `kernel * Chevrons(config)(arguments)`.
struct Chevrons {
  Chevrons(dim3 grid, dim3 block, std::size_t bytes = 0, cudaStream_t stream = nullptr)
      : config{grid, block, bytes, stream} {}

  template <class... Arguments>
  std::pair<cudaLaunchConfig_t, std::tuple<Arguments...>> operator()(Arguments... arguments) const {
    return {config, {arguments...}};
  }

  cudaLaunchConfig_t config;
};

}  // namespace gradcheck::emulation

template <class... Parameters, class Arguments>
void operator*(void (*kernel)(Parameters...),
               const std::pair<cudaLaunchConfig_t, Arguments>& call) {
  std::apply(
      [&](const auto&... arguments) { cudaLaunchKernelEx(&call.first, kernel, arguments...); },
      call.second);
}
