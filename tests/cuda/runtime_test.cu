// What the real runtime does with or without a GPU.
#include <cuda_runtime.h>

#include <gradcheck/device/module.hpp>

#include "tests/support/gpu_testing.hpp"

namespace gradcheck::testing {
namespace {

__global__ void do_nothing() {}

TEST_CASE("a failed launch is read from the runtime that this program links") {
  const Op on_gpu = Op("f").with_backward(DType::F32, Device::cuda(),
                                          [](const BackwardCall&) { do_nothing<<<1, 2048>>>(); });
  // As a CPU kernel it runs without a GPU too, where the launch fails for want of a driver.
  const Op op = catalogue("tanh").with_backward(DType::F32, Device::cpu(),
                                                on_gpu.backward(DType::F32, Device::cuda()));
  CHECK_THAT(GradientTestCase(op, DType::F32, {{4}}).with_device(Device::cpu()).run(),
             IsError(": cudaError"));
}

TEST_CASE(
    "both modules load, and every op but the decompositions and comparisons has CUDA kernels") {
  CHECK_THAT(DeviceTestTarget("cuda").reason, !Mentions("cannot load") && !Mentions("this build"));
  for (const std::string& name : Registry::builtin().op_names()) {
    if (!catalogue(name).is_differentiable() || name == "cholesky" || name == "det" ||
        name == "solve")
      continue;
    for (const DType dtype : float_dtypes())
      CHECK(catalogue(name).devices(dtype) == std::vector{Device::cpu(), Device::cuda()});
    CHECK(detail::module_symbol("libgradcheck_cuda_ops.so", "gradcheck_kernels_" + name) !=
          nullptr);
  }
}

TEST_CASE("with no GPU in sight, CUDA cases are skipped with the reason") {
  const std::string without_gpu = "CUDA_VISIBLE_DEVICES=-1 " + gradcheck_command();
  const Outcome only_cuda = run_shell(without_gpu + " check tanh --device cuda");
  CHECK(only_cuda.status == 3);
  CHECK_THAT(only_cuda.out, Mentions("no CUDA driver is installed") || Mentions("no usable GPU"));
  const Outcome both = run_shell(without_gpu + " check tanh");
  CHECK(both.status == 0);
  CHECK_THAT(both.out, Mentions("8 pass") && Mentions("8 skipped"));
}

TEST_CASE("a check on the CPU loads neither module") {
  const Outcome outcome =
      run_shell("LD_DEBUG=files " + gradcheck_command() + " check matmul --device cpu");
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.err, Mentions("libgradcheck.so") && !Mentions("libgradcheck_cuda") &&
                              !Mentions("libcublas"));
}

}  // namespace
}  // namespace gradcheck::testing
