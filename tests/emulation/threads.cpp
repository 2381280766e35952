// Runs a grid. A block's threads are fibers, which take turns at each barrier.
#include <array>

#include <cuda_runtime.h>
#include <ucontext.h>

#include "tests/emulation/machine.hpp"

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace gradcheck::emulation {
namespace {

constexpr unsigned kMostThreads = 1024;

struct Fiber {
  ucontext_t context;
  bool is_done;
  std::array<char, 1U << 16U> stack;
};

std::array<Fiber, kMostThreads> fibers;
ucontext_t scheduler;
const std::function<void()>* body = nullptr;

void run_thread() {
  (*body)();
  fibers[threadIdx.x].is_done = true;
}

void start(Fiber& fiber) {
  getcontext(&fiber.context);
  fiber.context.uc_stack = {fiber.stack.data(), 0, fiber.stack.size()};
  fiber.context.uc_link = &scheduler;
  fiber.is_done = false;
  makecontext(&fiber.context, run_thread, 0);
}

// The last thread goes first, so that one which reads what thread 0 writes needs its barrier.
void run_block() {
  for (bool is_first_turn = true, is_done = false; !is_done; is_first_turn = false) {
    is_done = true;
    for (threadIdx.x = blockDim.x; threadIdx.x-- > 0;) {
      Fiber& fiber = fibers[threadIdx.x];
      // Every thread meets the same barriers, so if one met none, the rest need no fiber.
      if (is_first_turn && is_done && threadIdx.x + 1 < blockDim.x) {
        (*body)();
        continue;
      }
      if (is_first_turn) start(fiber);
      if (!fiber.is_done) swapcontext(&scheduler, &fiber.context);
      is_done = is_done && fiber.is_done;
    }
  }
}

}  // namespace

cudaError_t launch(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  if (config.gridDim.x == 0 || config.blockDim.x == 0 || config.blockDim.x > kMostThreads)
    return record(cudaErrorInvalidConfiguration);
  enqueue([config, thread] {
    body = &thread;
    gridDim = config.gridDim;
    blockDim = config.blockDim;
    for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) run_block();
  });
  return cudaSuccess;
}

}  // namespace gradcheck::emulation

void __syncthreads() {  // NOLINT(bugprone-reserved-identifier)
  swapcontext(&gradcheck::emulation::fibers[threadIdx.x].context, &gradcheck::emulation::scheduler);
}
