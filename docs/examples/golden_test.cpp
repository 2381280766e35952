// Comparing tensors with golden values, files and manifests.
#include <gradcheck/catch2.hpp>

using namespace gradcheck;

Tensor doubled(const Tensor& tensor) {
  std::vector<double> values = tensor.values();
  for (double& value : values) value *= 2;
  return {tensor.dtype(), tensor.shape(), values};
}

const Tensor x(DType::BF16, {2, 2}, {1, 2, 3, 4});

TEST_CASE("assertions") {
  const std::vector<float> expected{2, 4, 6, 8};
  const Tensor y = doubled(x);
  assert_shape(y, {2, 2});
  assert_dtype(y, DType::BF16);
  assert_device(y, "cpu");
  assert_close(y, {expected.data(), {2, 2}}, {.rtol = 1e-2});
  CHECK_THAT(y, HasShape({2, 2}) && HasDType(DType::BF16) && IsOnDevice("cpu"));
  CHECK_THAT(y, IsCloseTo(Tensor(DType::F64, {2, 2}, {2, 4, 6, 8})));
}

TEST_CASE("a file between two stages") {
  const Diff hidden("golden/hidden.npy", 1e-3);
  hidden.record(doubled(x));  // Usually another implementation writes the file.

  const Tensor y = doubled(hidden(doubled(x)));
  CHECK(hidden.result());
  CHECK(y.at(3) == 16);
}

TEST_CASE("a file as an op") {
  const Diff value = Diff("golden/layer.safetensors", 1e-3).with_tensor("x");
  const Diff gradient = value.with_tensor("dx");
  value.record(x);
  gradient.record(doubled(x));

  CHECK_THAT(GradientTestCase(value.with_gradient(gradient).as_op(), DType::BF16, {{2, 2}})
                 .with_input(0, x)
                 .with_upstream(doubled(x)),
             PassesGradcheck());
}

TEST_CASE("a slice") {
  const NamedViews tensors{{"logits", x}};
  CHECK(SpatialCheck{"logits", 1, {2.0, 3.01}, 1e-2}.compare(tensors));

  CHECK_THAT(GradientTestCase("tanh", DType::BF16, {{2, 2}})
                 .with_input(0, x)
                 .with_upstream(x)
                 .with_spatial_check({"output0", 0, {0.7616, 0.9640}, 1e-2})
                 .with_spatial_check({"x.grad", 0, {0.4200, 0.1413}, 1e-2}),
             PassesGradcheck());
}

TEST_CASE("a checkpoint") {
  write_safetensors("model.safetensors", {{"weight", x}, {"rope.inv_freq", x}});

  const Manifest manifest =
      Manifest{{"weight", {2, 2}, DType::BF16}, {"bias", {2}, DType::F32}}.with_allowed_extra(
          "*.inv_freq");
  const std::vector<Finding> findings = manifest.audit("model.safetensors");
  REQUIRE(findings.size() == 1);
  CHECK(findings[0] == Missing{"bias", {2}, DType::F32});
  CHECK(to_string(findings[0]) == "missing bias: expected f32[2]");
}
