// Kernels as an author writes them, beside the public header and a generic reference.
#include <cstdint>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include "tests/support/gpu_testing.hpp"

namespace gradcheck::testing {
namespace {

template <class T>
__global__ void cube_backward(const T* x, const T* upstream, T* gradient, Index size,
                              float factor) {
  for (Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x; i < size;
       i += Index{gridDim.x} * blockDim.x) {
    const float value = x[i];
    gradient[i] = T(factor * value * value * static_cast<float>(upstream[i]));
  }
}

__global__ void cube_forward(const double* x, double* y, Index size, double factor) {
  for (Index i = threadIdx.x; i < size; i += blockDim.x) y[i] = factor * x[i] * x[i] * x[i];
}

// (e^x - 1) / x, with a mistake near zero that both directions share.
__global__ void exprel_forward(const double* x, double* y, Index size, double branch) {
  for (Index i = threadIdx.x; i < size; i += blockDim.x)
    y[i] = fabs(x[i]) < branch ? 1 : expm1(x[i]) / x[i];
}

__global__ void exprel_backward(const float* x, const float* upstream, float* gradient, Index size,
                                double branch) {
  for (Index i = threadIdx.x; i < size; i += blockDim.x) {
    const double value = x[i];
    const double slope = value == 0 ? 0.5 : (value * exp(value) - expm1(value)) / (value * value);
    gradient[i] = fabs(value) < branch ? 0 : upstream[i] * slope;
  }
}

struct Launch {
  float factor = 3;
  Index extra_elements = 0;
  unsigned threads = 64;
  bool on_default_stream = false;
};

template <class T>
Op cube(const Launch& launch = {}, const Op& op = Op("cube").with_elementwise_reference([](auto x) {
  return math::pow(x, 3);
})) {
  return op.with_backward(DTypeOf<T>::value, gpu(), [launch](const BackwardCall& call) {
    cudaStream_t stream = launch.on_default_stream ? nullptr : call.stream();
    cube_backward<T><<<3, launch.threads, 0, stream>>>(
        call.input<T>(0), call.upstream<T>(0), call.gradient<T>(0),
        call.input(0).size() + launch.extra_elements, launch.factor);
  });
}

Op with_cube_forward(const Op& op, double factor) {
  return op.with_forward(DType::F64, gpu(), [factor](const ForwardCall& call) {
    cube_forward<<<1, 64>>>(call.input<double>(0), call.output<double>(0), call.input(0).size(),
                            factor);
  });
}

Result run(const Op& op) { return GradientTestCase(op, op.dtypes().front(), {{7, 61}}).run(); }

TEST_CASE("a right kernel passes in each type, on either stream, and a wrong one fails") {
  NEEDS_GPU();
  for (const bool on_default_stream : {false, true}) {
    const Launch launch{.on_default_stream = on_default_stream};
    for (const Op& op : {cube<float>(launch), cube<__half>(launch), cube<__nv_bfloat16>(launch)}) {
      CHECK_THAT(run(op), Passes("probed on the host"));
      CHECK(run(op).device == gpu());
    }
  }
  CHECK_THAT(run(cube<__nv_bfloat16>({.factor = 2})), Fails("over budget"));
}

TEST_CASE("a grid that is too short or too long is found") {
  NEEDS_GPU();
  CHECK_THAT(run(cube<__half>({.extra_elements = -2})), Fails("2 of 427 never written"));
  CHECK_THAT(run(cube<__half>({.extra_elements = 5})), Fails("5 elements written outside"));
}

TEST_CASE("a failed launch is an error that names the cause, and leaves the device usable") {
  NEEDS_GPU();
  // The name is cudaErrorInvalidConfiguration or cudaErrorInvalidValue, by the runtime's version.
  CHECK_THAT(run(cube<float>({.threads = 2048})),
             IsError("the backward kernel failed on " + to_string(gpu()) + ": cudaErrorInvalid"));
  CHECK_THAT(run(cube<float>()), Passes());
}

TEST_CASE("an error that the program left earlier is not blamed on a kernel") {
  NEEDS_GPU();
  cube_forward<<<1, 2048>>>(nullptr, nullptr, 0, 1);
  CHECK_THAT(run(cube<float>()), Passes());
}

TEST_CASE("a launcher gets aligned views on its device, and a stream") {
  NEEDS_GPU();
  const Op right = cube<__half>();
  int calls = 0;
  const Op op = right.with_backward(DType::F16, gpu(), [&](const BackwardCall& call) {
    ++calls;
    CHECK(call.stream() != nullptr);
    CHECK(call.gradient(0).device() == gpu());
    CHECK(reinterpret_cast<std::uintptr_t>(call.gradient(0).raw()) % 256 == 0);
    CHECK_ERROR(call.input<__nv_bfloat16>(0), "holds f16, but was read as bf16");
    right.backward(DType::F16, gpu())(call);
  });
  CHECK_THAT(run(op), Passes());
  CHECK(calls == 1);
}

TEST_CASE("an f64 forward on the device is differenced there, with or without a reference") {
  NEEDS_GPU();
  for (const Op& op : {cube<float>(), cube<float>({}, Op("bare"))}) {
    const Result result = run(with_cube_forward(op, 1));
    CHECK_THAT(result, Passes());
    CHECK(result.probe_device == gpu());
    CHECK_THAT(run(with_cube_forward(cube<float>({.factor = 3.001F}, op), 1)), Fails());
  }
}

TEST_CASE("an f64 forward that shares the backward's mistake cannot pass it") {
  NEEDS_GPU();
  const Result result = run(with_cube_forward(cube<float>({.factor = 6}), 2));
  CHECK_THAT(result, Fails("differs from the reference at output0["));
  CHECK(result.probe_device == Device::cpu());
  CHECK_THAT(run(with_cube_forward(cube<float>(), 2)), Passes("the probes moved"));

  // A large case is compared with the reference while its probes run.
  const auto large = [](const Op& op) {
    return gpu_case(op, DType::F32, {{600'000}}).with_config({.threads = 2}).run();
  };
  CHECK_THAT(large(with_cube_forward(cube<float>({.factor = 6}), 2)),
             Fails("differs from the reference"));
  CHECK_THAT(large(with_cube_forward(cube<float>(), 1)), Passes() && !Passes("host"));

  // At zeros the two functions give the same values.
  const auto at_zeros = gpu_case(with_cube_forward(cube<float>(), 1 + 1e-8), DType::F32, {{9}})
                            .with_input(0, Tensor(DType::F32, {9}));
  CHECK(at_zeros.run().probe_device == Device::cpu());
}

TEST_CASE("nor can one that shares it only in a narrow branch") {
  NEEDS_GPU();
  const auto run_with = [](double branch, double special_input,
                           Arithmetic arithmetic = Arithmetic::F32) {
    const Op op =
        Op("exprel")
            .with_arithmetic(arithmetic)
            .with_elementwise_reference([](auto x) { return x == 0 ? 1 : math::expm1(x) / x; })
            .with_forward(DType::F64, gpu(),
                          [=](const ForwardCall& call) {
                            exprel_forward<<<1, 64>>>(call.input<double>(0), call.output<double>(0),
                                                      call.input(0).size(), branch);
                          })
            .with_backward(DType::F32, gpu(), [=](const BackwardCall& call) {
              exprel_backward<<<1, 64>>>(call.input<float>(0), call.upstream<float>(0),
                                         call.gradient<float>(0), call.input(0).size(), branch);
            });
    // Too many for Real, which would show the mistake by itself.
    Values inputs(40'000, 0.75);
    inputs[1234] = special_input;
    return gpu_case(op, DType::F32, {{std::ssize(inputs)}})
        .with_input(0, Tensor(DType::F32, {std::ssize(inputs)}, inputs))
        .run();
  };
  CHECK_THAT(run_with(1e-3, 3e-4), Fails("[1234]"));
  for (const double branch : {1e-3, 1e-6, 1e-8, 1e-10, 1e-12, 1e-30}) {
    CAPTURE(branch);
    CHECK_THAT(run_with(branch, 0), Fails("[1234]"));
    // A coarser budget allows shorter steps.
    CHECK_THAT(run_with(branch, 0, Arithmetic::BF16), Fails("[1234]"));
  }
  CHECK_THAT(run_with(1e-3, 0.5), Passes() && !Passes("host"));
  // With no branch, the forward kernel gives NaN at zero, and the backward is right.
  CHECK_THAT(run_with(0, 0), Passes("differs from the reference at output0[1234]"));
}

TEST_CASE("an f64 forward that refuses an f64 tensor leaves the probes to the reference") {
  NEEDS_GPU();
  const Op op = cube<float>().with_forward(DType::F64, gpu(),
                                           [](const ForwardCall& call) { call.input<float>(0); });
  CHECK_THAT(run(op), Passes("to the host: the f64 forward kernel threw: the tensor holds f64"));
  const Op unlaunchable = cube<float>().with_forward(DType::F64, gpu(), [](const ForwardCall&) {
    cube_forward<<<1, 2048>>>(nullptr, nullptr, 0, 1);
  });
  CHECK_THAT(run(unlaunchable), IsError("the f64 forward kernel failed on"));
}

TEST_CASE("an f64 forward that writes outside its output is an error") {
  NEEDS_GPU();
  const Op op = cube<float>().with_forward(DType::F64, gpu(), [](const ForwardCall& call) {
    cube_forward<<<1, 64>>>(call.input<double>(0), call.output<double>(0),
                            call.input(0).size() + 200, 1);
  });
  CHECK_THAT(run(op), IsError("the f64 forward kernel: 200 elements written outside"));
}

TEST_CASE("the example's kernel passes, and fails with its fault") {
  NEEDS_GPU();
  Registry registry;
  registry.load_plugin(plugin_path(gpu_plugin_prefix() + "swiglu_cuda_ops"));
  const auto run_example = [&](std::string_view name) {
    const Op& op = registry.op(name);
    const Op moved =
        op.without_kernels()
            .with_forward(DType::F64, gpu(), op.forward(DType::F64, Device::cuda()))
            .with_backward(DType::BF16, gpu(), op.backward(DType::BF16, Device::cuda()));
    return gpu_case(moved, DType::BF16, {{9, 333}, {9, 333}}).run();
  };
  const Result right = run_example("swiglu_cuda");
  CHECK_THAT(right, Passes());
  CHECK(right.probe_device == gpu());
  CHECK_THAT(run_example("swiglu_cuda_wrong"), Fails("never written"));
}

}  // namespace
}  // namespace gradcheck::testing
