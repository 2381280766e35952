// What only the test device can be made to do: fail on request, and count its traffic.
#include <gradcheck/device/buffer.hpp>

#include "ops/support/kernels.hpp"
#include "tests/emulation/machine.hpp"
#include "tests/emulation/test_device.hpp"
#include "tests/support/gpu_testing.hpp"

namespace gradcheck::testing {
namespace {

using emulation::machine;

/// Puts the machine back after a test, and checks that the test left no memory behind.
struct FreshMachine {
  ~FreshMachine() {
    CHECK(machine().allocated == 0);
    machine() = {};
    cudaGetLastError();
  }
};

GradientTestCase product() {
  return gpu_case(gpu_catalogue("matmul"), DType::F32, {{3, 5}, {5, 4}});
}

TEST_CASE_METHOD(FreshMachine, "the test device is never called CUDA") {
  CHECK_FALSE(gpu().is_cuda());
  const Result result = product().run();
  CHECK(result.id == "matmul/f32/test/3x5,5x4/seed:0");
  CHECK_THAT(to_json({result}), Mentions(R"("probe_device": "test")") && !Mentions("cuda"));
  const HardwareHarness harness;
  for (const DeviceTestTarget& target : harness.targets()) CHECK(target.device != gpu());
}

TEST_CASE_METHOD(FreshMachine, "a device that is not there says why") {
  CHECK(new_test_platform().device(2).why_unavailable() ==
        "there is no test:2; this machine has 2 test devices");
  machine().device_count = 0;
  CHECK_THAT(new_test_platform().device(0).why_unavailable().value_or(""),
             Mentions("no usable GPU: cudaErrorNoDevice"));
  machine().driver_version = 0;
  const Device absent = new_test_platform().device(0);
  const Op op = catalogue("tanh").with_backward(DType::F32, absent,
                                                [](const BackwardCall&) { FAIL("it ran"); });
  const GradientTestCase test_case(op, DType::F32, {{4}});
  CHECK_THAT(test_case.with_device(absent).run(), IsSkipped("no CUDA driver is installed"));
  CHECK_THAT(test_case.with_device(absent), PassesGradcheck().or_skipped() && !PassesGradcheck());
  CHECK_THAT(
      test_case.with_device(Device::cpu()).with_property(GradientProperty::DeviceConsistency).run(),
      Passes("DeviceConsistency: "));
}

TEST_CASE_METHOD(FreshMachine,
                 "a kernel runs with its device current, and the program's is restored") {
  const Device second = detail::Platform::of(gpu()).device(1);
  const Op tanh = gpu_catalogue("tanh");
  int current = -1;
  const Op op = tanh.with_backward(DType::F32, gpu(), [&](const BackwardCall& call) {
    current = machine().current_device;
    tanh.backward(DType::F32, gpu())(call);
  });
  const GradientTestCase test_case = GradientTestCase(op, DType::F32, {{4}}).with_device(second);
  machine() = {};
  CHECK_THAT(test_case.run(), Passes("test:1"));
  CHECK_FALSE(machine().has_context[0]);
  cudaSetDevice(0);
  CHECK_THAT(test_case.run(), Passes("test:1"));
  CHECK(current == 1);
  CHECK(machine().current_device == 0);
}

TEST_CASE_METHOD(FreshMachine,
                 "an illegal access is an error, and later cases say that it was not theirs") {
  for (const bool launcher_throws : {false, true}) {
    const Device device = new_test_platform().device(0);
    const Op op = catalogue("tanh").with_backward(DType::F32, device, [&](const BackwardCall&) {
      emulation::enqueue([] { machine().lasting_error = cudaErrorIllegalAddress; });
      if (launcher_throws) throw Error("vague");
    });
    const GradientTestCase test_case = GradientTestCase(op, DType::F32, {{4}}).with_device(device);
    CHECK_THAT(test_case.run(),
               IsError("the backward kernel failed on test: cudaErrorIllegalAddress"));
    CHECK_THAT(test_case.run(),
               IsError("an earlier kernel left the GPU unusable, with cudaErrorIllegalAddress"));
    CHECK_THAT(test_case.with_device(Device::cpu()).run(), Passes());
    machine().lasting_error = cudaSuccess;
  }
}

TEST_CASE_METHOD(FreshMachine, "whichever copy fails, the verdict is an error") {
  constexpr int kMany = 1 << 20;
  machine().copies_until_failure = kMany;
  REQUIRE_THAT(product().run(), Passes());
  const int copies = kMany - machine().copies_until_failure;
  for (int copy = 0; copy < copies; copy += 1 + copy / 8) {
    machine().copies_until_failure = copy;
    CHECK_THAT(product().run(), IsError(" the device: cudaErrorInvalidValue"));
  }
}

TEST_CASE_METHOD(FreshMachine,
                 "probes that do not fit move to the host, and tensors that do not are an error") {
  const auto run = [](const Op& op) { return gpu_case(op, DType::BF16, {{100, 100}}).run(); };
  // From little more than the kernels need, up to nearly enough for every pass.
  for (const std::size_t capacity : {450'000, 700'000, 1'200'000}) {
    machine().capacity = capacity;
    CHECK_THAT(run(gpu_catalogue("tanh")),
               Passes("the probes moved from test to the host: allocating"));
    CHECK_THAT(run(spoiled(gpu_catalogue("tanh"), 0, off_by_rms(5, 1))), Fails("[0, 5]"));
  }
  machine().capacity = emulation::Machine().capacity;
  const Op greedy =
      gpu_catalogue("matmul").with_forward(DType::F64, gpu(), [](const ForwardCall& call) {
        machine().capacity = 0;
        gpu_catalogue("matmul").forward(DType::F64, gpu())(call);
      });
  CHECK_THAT(gpu_case(greedy, DType::F32, {{3, 5}, {5, 4}}).run(),
             Passes("host: the f64 forward kernel failed on test: cudaErrorMemoryAllocation"));
  machine().capacity = 50'000;
  CHECK_THAT(run(gpu_catalogue("tanh")), IsError("cudaErrorMemoryAllocation"));
}

TEST_CASE_METHOD(FreshMachine, "of all that the probes compute, only sums come back") {
  // Its rows are too short to need another run, with a sparse upstream gradient.
  const Shape shape{32, 1 << 11};
  const Op op = gpu_catalogue("softmax");
  // With no f64 backward, whose every element would come back.
  const Op probed = op.without_kernels()
                        .with_forward(DType::F32, gpu(), op.forward(DType::F32, gpu()))
                        .with_forward(DType::F64, gpu(), op.forward(DType::F64, gpu()))
                        .with_backward(DType::F32, gpu(), op.backward(DType::F32, gpu()));
  const Result result = gpu_case(probed, DType::F32, {shape}).with_config({.groups = 16}).run();
  CHECK_THAT(result, Passes());
  CHECK(result.evaluations > 50);
  // The gradient under test, which groups are examined with.
  const std::size_t gradient = shape.size() * sizeof(float);
  CHECK(machine().downloaded > gradient);
  CHECK(machine().downloaded < 2 * gradient);
}

TEST_CASE_METHOD(FreshMachine,
                 "what a right kernel sends to the host does not grow with its tensors") {
  // In bf16 that takes the f64 backward, and sparse upstream gradients.
  for (const DType dtype : {DType::F64, DType::BF16}) {
    const auto bytes_for = [&](Index rows) {
      machine().downloaded = 0;
      const Result result = gpu_case(gpu_catalogue("log_softmax"), dtype, {{rows, 2048}}).run();
      CHECK_THAT(result, Passes());
      return machine().downloaded;
    };
    CAPTURE(dtype);
    const std::size_t small = bytes_for(32);
    // A sample of the elements comes back, and beside each a rare one, if there is one near it.
    CHECK(bytes_for(256) < small + small / 4);
  }
}

TEST_CASE("a SpatialCheck copies its slice from the device, and nothing else") {
  const FreshMachine fresh;
  const detail::Buffer buffer(gpu(), Tensor(DType::F32, {1000, 1000}), 0);
  const ConstTensorView transposed(buffer.view().raw(), DType::F32, gpu(), {1000, 1000}, {1, 1000});
  for (const ConstTensorView& view : {ConstTensorView(buffer.view()), transposed}) {
    machine().downloaded = 0;
    CHECK(SpatialCheck{"x", 4998, {0, 0, 0}}.compare(NamedViews{{"x", view}}));
    CHECK(machine().downloaded == 3 * sizeof(float));
  }
}

TEST_CASE("a missing module is an error that names it") {
  const Op op = ops::with_module_kernels(catalogue("tanh"), gpu(), "libabsent.so");
  CHECK_THAT(gpu_case(op, DType::F32, {{4}}).run(), IsError("cannot load libabsent.so"));
}

}  // namespace
}  // namespace gradcheck::testing
