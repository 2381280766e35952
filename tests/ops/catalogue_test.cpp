#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

GradientValidator with_every_property(GradientValidator validator) {
  for (const std::string& name : Registry::builtin().property_names()) {
    validator = validator.with_property(Registry::builtin().property(name));
  }
  return validator.with_devices({Device::cpu()});
}

TEST_CASE("every op has every property in every dtype") {
  for (const std::string& name : Registry::builtin().op_names()) {
    const Op op = catalogue(name);
    for (const DType dtype : float_dtypes())
      CHECK(op.devices(dtype).empty() != op.is_differentiable());
  }
  for (const Result& result : with_every_property(GradientValidator()).validate_all())
    CHECK_THAT(result, Passes());
}

TEST_CASE("every op passes strict") {
  for (const Result& result : GradientValidator()
                                  .with_devices({Device::cpu()})
                                  .with_dtypes({DType::F64})
                                  .with_config(GradientCheckConfig::strict())
                                  .validate_all()) {
    CHECK_THAT(result, Passes());
    CHECK(result.resolution < 1e-12);
  }
}

TEST_CASE("empty, single and threaded shapes") {
  const std::vector<std::pair<const char*, const char*>> rows{{"add", "0x3,3"},
                                                              {"div", "scalar,scalar"},
                                                              {"mul", "150x130,150x130"},
                                                              {"gelu", "0"},
                                                              {"relu", "20000"},
                                                              {"sum", "0x3"},
                                                              {"sum", "scalar"},
                                                              {"softmax", "3x0"},
                                                              {"softmax", "5x1"},
                                                              {"softmax", "1000x17"},
                                                              {"layer_norm", "0x4,4,4"},
                                                              {"layer_norm", "4x0,0,0"},
                                                              {"layer_norm", "1000x17,17,17"},
                                                              {"matmul", "3x0,0x2"},
                                                              {"matmul", "0x3,3x2"},
                                                              {"matmul", "5,5x1"},
                                                              {"matmul", "130x9,9x17"},
                                                              {"pow", "0x3,3"},
                                                              {"mean", "0x3"},
                                                              {"var", "scalar"},
                                                              {"prod", "0"},
                                                              {"sort", "3x0"},
                                                              {"cumsum", "scalar"},
                                                              {"pad", "0x2"},
                                                              {"concat", "0x3,2x3"},
                                                              {"gather", "3x2,0x2"},
                                                              {"matmul", "5,2x5x3"},
                                                              {"matmul", "0x2x3,1x3x2"},
                                                              {"rms_norm", "0x4,4"},
                                                              {"batch_norm", "0x2,2,2"},
                                                              {"attention", "2x3,0x3,0x2"},
                                                              {"conv2d", "0x1x3x3,2x1x2x2,2"},
                                                              {"max_pool2d", "0x4x4"},
                                                              {"det", "0x0"},
                                                              {"solve", "1x1,1"},
                                                              {"cholesky", "0x2x2"},
                                                              {"embedding", "3x2,0"},
                                                              {"embedding", "3x2,scalar"},
                                                              {"embedding", "5x130,130"},
                                                              {"cross_entropy", "0x5,0"},
                                                              {"cross_entropy", "5,scalar"},
                                                              {"cross_entropy", "4x1,4"}};
  for (const auto& [op, shapes] : rows) {
    const auto validator = GradientValidator()
                               .with_dtypes({DType::F32, DType::BF16})
                               .with_shapes(parse_shapes(shapes));
    for (const Result& result : with_every_property(validator).validate_op(op))
      CHECK_THAT(result, Passes());
  }
}

TEST_CASE("shape rules say what they expected") {
  const auto run = [](const char* op, const char* shapes, const Attrs& attrs = {}) {
    return GradientTestCase(op, DType::F32, parse_shapes(shapes)).with_attrs(attrs).run();
  };
  CHECK_ERROR(run("dot", "3,4"), "expected shapes [n] and [n], got [3] and [4]");
  CHECK_ERROR(run("max", "0"), "at least one element");
  CHECK_ERROR(run("reshape", "6", {{"shape", "4,-1"}}), "a shape of 6 elements");
  CHECK_ERROR(run("permute", "2x3", {{"axes", 0}}), "each axis of [2, 3] once");
  CHECK_ERROR(run("concat", "2x3,2x4"), "differ only along axis 0");
  CHECK_ERROR(run("slice", "4", {{"step", 0}}), "a positive step, got step=0");
  CHECK_ERROR(run("gather", "2x3,2x4"), "no longer than x");
  CHECK_ERROR(run("det", "2x3"), "[..., n, n]");
  CHECK_ERROR(run("rope", "2x3"), "an even width");
  CHECK_ERROR(run("attention", "2x3,2x4,2x4"), "[..., keys, width]");
  CHECK_ERROR(run("conv2d", "1x1x2x2,1x1x3x3,1"), "a window of 3 taps");
}

}  // namespace
}  // namespace gradcheck::testing
