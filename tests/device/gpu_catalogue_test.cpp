// The catalogue's CUDA kernels.
#include "tests/support/edge_shapes.hpp"
#include "tests/support/gpu_testing.hpp"

namespace gradcheck::testing {
namespace {

// The probes have a file of their own. Here the reference is the judge, of both kernels.
Result check_on_gpu(const GradientTestCase& test_case) {
  return test_case.with_property(GradientProperty::DeviceConsistency)
      .with_device(gpu())
      .with_config({.groups = 4, .probe_on_host = true})
      .run();
}

TEST_CASE("every op passes in every dtype on the GPU, and keeps its promises") {
  NEEDS_GPU();
  for (const std::string& name : Registry::builtin().op_names()) {
    const Op op = gpu_catalogue(name);
    if (!op.backward(DType::F32, gpu())) continue;
    const auto case_of = [&](DType dtype, const Example& example) {
      return GradientTestCase(op, dtype, example.shapes).with_attrs(example.attrs);
    };
    for (const Example& example : op.examples()) {
      CHECK_THAT(
          check_on_gpu(
              case_of(DType::F32, example).with_property(GradientProperty::PartialGradients)),
          Passes("DeviceConsistency: pass"));
    }
    for (const DType dtype : {DType::F64, DType::F16})
      CHECK_THAT(check_on_gpu(case_of(dtype, op.examples().front())), Passes());
    CHECK_THAT(check_on_gpu(case_of(DType::BF16, op.examples().front())
                                .with_property(GradientProperty::LayoutInvariance)),
               Passes("LayoutInvariance: pass"));
  }
}

TEST_CASE("shapes that are empty, or longer than a block") {
  NEEDS_GPU();
  const OpShapes rows = edge_shapes_and({{"mul", "2x1x3x1,5x1x300"},
                                         {"tanh", "1000"},
                                         {"sum", "40000"},
                                         {"softmax", "3x600"},
                                         {"layer_norm", "2x600,600,600"},
                                         {"layer_norm", "70x9,9,9"},
                                         {"matmul", "2x3,3x0"},
                                         {"cross_entropy", "3x600,3"}});
  for (const auto& [op, shapes] : rows) {
    CHECK_THAT(check_on_gpu(GradientTestCase(gpu_catalogue(op), DType::F32, parse_shapes(shapes))),
               Passes());
  }
}

TEST_CASE("a tensor larger than the grid is covered") {
  NEEDS_GPU();
  const GradientTestCase test_case =
      gpu_case(gpu_catalogue("relu"), DType::F32, {{8192 * 256 + 77}});
  CHECK_THAT(
      test_case
          .with_only_properties({GradientProperty::Finiteness, GradientProperty::ShapeConsistency})
          .run(),
      Passes());
}

TEST_CASE("dtypes can be mixed on the GPU") {
  NEEDS_GPU();
  const auto bf16_case = [](std::string_view op, std::string_view shapes) {
    return GradientTestCase(gpu_catalogue(op), DType::BF16, parse_shapes(shapes));
  };
  for (const GradientTestCase& test_case :
       {bf16_case("matmul", "5x7,7x3").with_input_dtype(1, DType::F16),
        bf16_case("matmul", "5x7,7x3").with_input_dtype(0, DType::F64),
        bf16_case("layer_norm", "5x9,9,9")
            .with_input_dtype(1, DType::F32)
            .with_input_dtype(2, DType::F32),
        bf16_case("embedding", "9x4,20")
            .with_input_dtype(1, DType::I16)
            .with_gradient_dtype(0, DType::F32),
        bf16_case("cross_entropy", "4x9,4").with_input_dtype(1, DType::U8)}) {
    CHECK_THAT(check_on_gpu(test_case), Passes());
  }
}

TEST_CASE("DeviceConsistency fails when either device is wrong, and is skipped with only one") {
  NEEDS_GPU();
  const auto run = [](const Op& op, Device device) {
    return GradientTestCase(op, DType::BF16, {{5, 40}})
        .with_device(device)
        .with_only_properties({GradientProperty::DeviceConsistency})
        .run();
  };
  const Op right =
      catalogue("tanh")
          .without_kernels()
          .with_backward(DType::BF16, Device::cpu(),
                         catalogue("tanh").backward(DType::BF16, Device::cpu()))
          .with_backward(DType::BF16, gpu(), gpu_catalogue("tanh").backward(DType::BF16, gpu()));
  const Op wrong_on_cpu = right.with_backward(
      DType::BF16, Device::cpu(),
      spoiled(right, 0, off_by_rms(43, 0.5)).backward(DType::BF16, Device::cpu()));
  const Op wrong_on_gpu =
      right.with_backward(DType::BF16, gpu(), gpu_catalogue("relu").backward(DType::BF16, gpu()));
  for (const Device device : {Device::cpu(), gpu()}) {
    CHECK_THAT(run(right, device), Passes());
    CHECK_THAT(run(wrong_on_cpu, device), Fails("1 of 200 elements where " + to_string(device)));
    CHECK_THAT(run(wrong_on_cpu, device), Fails("[1, 3]"));
    CHECK_THAT(run(wrong_on_gpu, device), Fails());
    // Two devices that give the same NaN do not agree.
    CHECK_THAT(run(spoiled(right, 0, [](Values& gradient) { gradient[43] = NAN; }), device),
               Fails("[1, 3]"));
  }
  const Op alone =
      right.without_kernels().with_backward(DType::BF16, gpu(), right.backward(DType::BF16, gpu()));
  CHECK_THAT(run(alone, gpu()), IsSkipped("no other device has a bf16 backward kernel"));
}

}  // namespace
}  // namespace gradcheck::testing
