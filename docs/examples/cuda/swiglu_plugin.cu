// Your own CUDA kernel, as a plug-in:  gradcheck check --plugin libswiglu_cuda_ops.so
#include <cuda_bf16.h>
#include <cuda_runtime.h>

#include <gradcheck/gradcheck.hpp>

using namespace gradcheck;

namespace {

constexpr int kThreads = 256;

__global__ void swiglu_backward(const __nv_bfloat16* gate, const __nv_bfloat16* up,
                                const __nv_bfloat16* upstream, __nv_bfloat16* gate_gradient,
                                __nv_bfloat16* up_gradient, Index size) {
  const Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= size) return;
  const float x = __bfloat162float(gate[i]);
  const float dy = __bfloat162float(upstream[i]);
  const float sigmoid = 1 / (1 + expf(-x));
  gate_gradient[i] = dy * __bfloat162float(up[i]) * sigmoid * (1 + x * (1 - sigmoid));
  up_gradient[i] = dy * x * sigmoid;
}

// Optional. With it, the finite differences are taken on the GPU.
__global__ void swiglu_forward(const double* gate, const double* up, double* y, Index size) {
  const Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < size) y[i] = gate[i] / (1 + exp(-gate[i])) * up[i];
}

unsigned blocks_for(Index size) { return (size + kThreads - 1) / kThreads; }

// With `has_fault`, the number of blocks is rounded down.
Op swiglu(const std::string& name, bool has_fault) {
  return Op(name)
      .with_input("gate")
      .with_input("up")
      .with_shape_rule([](const std::vector<Shape>& in, const Attrs&) {
        if (in[0] != in[1] || in[0].size() == 0)
          throw Error("expected gate and up of one shape, and not empty");
        return std::vector{in[0]};
      })
      .with_elementwise_reference(
          [](auto gate, auto up) { return gate / (1 + math::exp(-gate)) * up; })
      .with_forward(DType::F64, Device::cuda(),
                    [](const ForwardCall& call) {
                      const Index size = call.input(0).size();
                      swiglu_forward<<<blocks_for(size), kThreads, 0, call.stream()>>>(
                          call.input<double>(0), call.input<double>(1), call.output<double>(0),
                          size);
                    })
      .with_backward(DType::BF16, Device::cuda(),
                     [has_fault](const BackwardCall& call) {
                       using T = __nv_bfloat16;
                       const Index size = call.input(0).size();
                       const unsigned blocks = has_fault ? size / kThreads : blocks_for(size);
                       swiglu_backward<<<blocks, kThreads, 0, call.stream()>>>(
                           call.input<T>(0), call.input<T>(1), call.upstream<T>(0),
                           call.gradient<T>(0), call.gradient<T>(1), size);
                     })
      .with_example({{63, 4097}, {63, 4097}});
}

}  // namespace

GRADCHECK_PLUGIN(registry) {
  registry.add(swiglu("swiglu_cuda", false));
  registry.add(swiglu("swiglu_cuda_wrong", true));
}
