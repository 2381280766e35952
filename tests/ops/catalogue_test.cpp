#include "tests/support/edge_shapes.hpp"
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
  const OpShapes rows = edge_shapes_and({{"mul", "150x130,150x130"},
                                         {"relu", "20000"},
                                         {"softmax", "1000x17"},
                                         {"layer_norm", "1000x17,17,17"},
                                         {"matmul", "130x9,9x17"},
                                         {"det", "0x0"},
                                         {"solve", "1x1,1"},
                                         {"cholesky", "0x2x2"}});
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
