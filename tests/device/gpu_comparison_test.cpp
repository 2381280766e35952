#include <gradcheck/device/buffer.hpp>

#include "tests/support/gpu_testing.hpp"

namespace gradcheck::testing {
namespace {

TEST_CASE("tensors on a GPU are compared in any layout") {
  NEEDS_GPU();
  const Tensor values(DType::BF16, {2, 3}, {1, 2, 3, 4, 5, 6});
  const detail::Buffer buffer(gpu(), values, 0);
  CHECK_THAT(buffer.view(), IsOnDevice("gpu") && IsCloseTo(values));
  CHECK_THAT(buffer.view(), !IsCloseTo(Tensor(DType::BF16, {2, 3})));
  const ConstTensorView turned(buffer.view().data<BFloat16>() + 2, DType::BF16, gpu(), {3, 2},
                               {-1, 3});
  CHECK_THAT(turned, IsCloseTo(Tensor(DType::F32, {3, 2}, {3, 6, 2, 5, 1, 4})));
  CHECK(SpatialCheck{"x", 1, {6, 2, 5}}.compare({{"x", turned}}));
  CHECK_FALSE(SpatialCheck{"x", 1, {2, 3, 4}}.compare({{"x", turned}}));
}

TEST_CASE("a Diff is an op on a GPU") {
  NEEDS_GPU();
  const Scratch scratch;
  const Diff diff(scratch.path("x"), 0);
  const Tensor values(DType::F32, {2}, {1, 2});
  diff.record(values);
  const GradientTestCase drawn = gpu_case(diff.as_op({gpu()}), DType::F16, {{2}});
  CHECK_THAT(drawn.with_input(0, values).run(), Passes("Diff: pass"));
  CHECK_THAT(drawn.run(), Fails("2 of 2 elements"));
}

}  // namespace
}  // namespace gradcheck::testing
