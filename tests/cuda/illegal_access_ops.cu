// A plug-in whose kernel ends the CUDA context, so that a test can run it in a process of its own.
#include <cuda_runtime.h>

#include <gradcheck/gradcheck.hpp>

using namespace gradcheck;

namespace {

__global__ void write_to(float* target) { *target = 0; }

}  // namespace

GRADCHECK_PLUGIN(registry) {
  registry.add(catalogue("tanh")
                   .without_kernels()
                   .with_name("writes_to_null")
                   .with_backward(DType::F32, Device::cuda(),
                                  [](const BackwardCall&) { write_to<<<1, 1>>>(nullptr); }));
}
