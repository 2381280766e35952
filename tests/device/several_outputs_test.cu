// Blocks whose outputs are scattered: a diagonal, an output that an input does not reach, and an
// integer one.
#include <cstdint>

#include <cuda_runtime.h>

#include "tests/support/gpu_testing.hpp"

namespace gradcheck::testing {
namespace {

constexpr Index kSide = 20;

// y[i] = a[i, i]^2, z[i] = a[i, i] * b[i]^2, w[i] = 3 * b[i], and signs[i] = b[i] > 0.
__global__ void forward(const double* a, const double* b, double* y, double* z, double* w,
                        std::int32_t* signs) {
  const Index i = threadIdx.x;
  const double diagonal = a[i * kSide + i];
  y[i] = diagonal * diagonal;
  z[i] = diagonal * b[i] * b[i];
  w[i] = 3 * b[i];
  signs[i] = b[i] > 0 ? 1 : 0;
}

__global__ void backward(const double* a, const double* b, const double* dy, const double* dz,
                         const double* dw, double* da, double* db) {
  const Index i = threadIdx.x;
  const double diagonal = a[i * kSide + i];
  for (Index k = 0; k < kSide; ++k)
    da[i * kSide + k] = k == i ? 2 * diagonal * dy[i] + b[i] * b[i] * dz[i] : 0;
  db[i] = 2 * diagonal * b[i] * dz[i] + 3 * dw[i];
}

Op scattered() {
  return Op("scattered")
      .with_input("a")
      .with_input("b")
      .with_output("y")
      .with_output("z")
      .with_output("w")
      .with_output("signs", DType::I32)
      .with_shape_rule(
          [](const std::vector<Shape>& in, const Attrs&) { return std::vector(4, in[1]); })
      .with_forward(DType::F64, gpu(),
                    [](const ForwardCall& call) {
                      forward<<<1, kSide>>>(call.input<double>(0), call.input<double>(1),
                                            call.output<double>(0), call.output<double>(1),
                                            call.output<double>(2), call.output<std::int32_t>(3));
                    })
      .with_backward(DType::F64, gpu(), [](const BackwardCall& call) {
        backward<<<1, kSide>>>(call.input<double>(0), call.input<double>(1),
                               call.upstream<double>(0), call.upstream<double>(1),
                               call.upstream<double>(2), call.gradient<double>(0),
                               call.gradient<double>(1));
      });
}

TEST_CASE("scattered outputs keep their blocks, on the device and on the host") {
  NEEDS_GPU();
  for (const bool probe_on_host : {false, true}) {
    const auto run = [&](const Op& op) {
      return gpu_case(op, DType::F64, {{kSide, kSide}, {kSide}})
          .with_config({.probe_on_host = probe_on_host})
          .run();
    };
    const Result right = run(scattered());
    CHECK_THAT(right, Passes());
    CHECK(right.probe_device == (probe_on_host ? Device::cpu() : gpu()));
    CHECK(right.evaluations < kSide * kSide / 4);
    CHECK_THAT(run(spoiled(scattered(), 0, off_by_rms(3 * kSide + 3, 1e-4))), Fails("[3, 3]"));
    CHECK_THAT(run(spoiled(scattered(), 0, off_by_rms(3 * kSide + 4, 1e-4))), Fails("[3, 4]"));
    CHECK_THAT(run(spoiled(scattered(), 1, off_by_rms(7, 1e-4))), Fails("gradient of b"));
  }
}

}  // namespace
}  // namespace gradcheck::testing
