#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

GradientTestCase at(const Op& op, DType dtype, const Values& x, const Values& upstream) {
  const Shape shape{std::ssize(x)};
  return GradientTestCase(op, dtype, {shape})
      .with_device(Device::cpu())
      .with_input(0, Tensor(dtype, shape, x))
      .with_upstream(Tensor(dtype, shape, upstream));
}

TEST_CASE("steps that jump over a function's features blame no kernel") {
  CHECK_THAT(at(catalogue("sin"), DType::F32, {-9e25}, {1}).run(), IsInconclusive("too large"));
  CHECK_THAT(at(catalogue("softmax"), DType::BF16, {4e31, 4e31}, {1, 0}).run(),
             IsInconclusive("too large"));
  CHECK_THAT(at(catalogue("sqrt"), DType::F32, {3e-28, 5e26}, {1, 1}).run(),
             IsInconclusive("too large"));
}

TEST_CASE("steps over which a norm saturates are not believed") {
  // Too many elements for a second look in Real. Most rows are constant, at a mask's value.
  for (const Index width : {2, 3}) {
    const Shape shape{1024, width};
    Values x(shape.size());
    for (Index i = 0; i < shape.size(); ++i)
      x[i] = i / width % 3 == 0 && i % width == 0 ? Random(0).normal(i) : -1e4;
    const auto run = [&](const Op& op) {
      return GradientTestCase(op, DType::F64, {shape, {width}, {width}})
          .with_input(0, Tensor(DType::F64, shape, x))
          .run();
    };
    CHECK_THAT(run(catalogue("layer_norm")), Passes());
    CHECK_THAT(run(spoiled(catalogue("layer_norm"), 0, scaled_by(1.01))), Fails());
  }
}

TEST_CASE("an output near 0 keeps the rounding of a term whose input is 0") {
  CHECK_THAT(GradientTestCase("logsumexp", DType::F64, {{2}})
                 .with_input(0, Tensor(DType::F64, {2}, {0, -30}))
                 .run(),
             Passes());
}

TEST_CASE("a large neighbour that hides a tie blames no kernel") {
  CHECK_THAT(at(catalogue("sort"), DType::F32, {1, 0, -0.2, -0.2013, 2e-7, -9e4, 0, 0},
                {1, 1, 1, 1, 0, 1, -1, 1})
                 .with_seed(3)
                 .run(),
             IsInconclusive("too far apart"));
  // The upstream gradients of two windows cancel, so that the kink shows in no sum.
  CHECK_THAT(GradientTestCase("max_pool2d", DType::F32, {{4, 2}})
                 .with_attr("kernel_size", {2, 2})
                 .with_attr("stride", {1, 1})
                 .with_attr("padding", {0, 1})
                 .with_input(0, Tensor(DType::F32, {4, 2}, {0, 1, 0, 1e3, 0, 2e3, 1, 4e-4}))
                 .with_upstream(Tensor(DType::F32, {3, 3}, {-1, 1, 1, 1, 1, 1, 1, 1, 1}))
                 .run(),
             IsInconclusive("too far apart"));
}

TEST_CASE("a fault at large or tiny inputs still fails") {
  for (const double scale : {1e-12, 1e3, 1e12}) {
    for (const double factor : {0.0, 1.01})
      CHECK_THAT(at(spoiled(catalogue("log"), 0, scaled_by(factor)), DType::F32, {scale, 3 * scale},
                    {1, -1})
                     .run(),
                 Fails());
  }
}

TEST_CASE("a tie whose neighbours have no upstream gradient is no fault") {
  const Values x{1, 0, 1, 1, 0.5, 0, 0, 0};
  const Values upstream{0, 0, 1, 0, 1, 0, 1, 0};
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    CHECK_THAT(at(catalogue("sort"), DType::BF16, x, upstream).with_seed(seed).run(),
               Passes() || IsInconclusive("too many ties"));
    CHECK_THAT(at(spoiled(catalogue("sort"), 0, scaled_by(2)), DType::BF16, x, upstream)
                   .with_seed(seed)
                   .run(),
               Fails());
  }
}

TEST_CASE("a one-hot upstream gradient, which can make a sort look elementwise, blames no kernel") {
  const Values x{0, 0, -1, 0, 0.9, -0.6, -1.4, 0, -1.9, -0.5, 1.9, -0.3, 0, 0.02, 0, 0, 0};
  Values upstream(x.size());
  upstream.back() = 1;
  for (std::uint64_t seed = 0; seed < 40; ++seed)
    CHECK_THAT(at(catalogue("sort"), DType::BF16, x, upstream).with_seed(seed).run(), Passes());
}

TEST_CASE("tangents that cancel keep the rounding of their terms") {
  const Tensor a(DType::F64, {4}, {1, -1e4, -1e4, -1e4});
  const Tensor b(DType::F64, {1}, {-1e4});
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    CHECK_THAT(GradientTestCase("sub", DType::F64, {{4}, {1}})
                   .with_device(Device::cpu())
                   .with_inputs({a, b})
                   .with_seed(seed)
                   .with_property(GradientProperty::SecondOrder)
                   .run(),
               Passes());
  }
}

TEST_CASE("the catalogue's layer norm takes inputs whose squares overflow f32") {
  const Result result = GradientTestCase("layer_norm", DType::F32, {{3}, {3}, {3}})
                            .with_input(0, Tensor(DType::F32, {3}, {1e25, 6e25, -3e25}))
                            .run();
  CHECK_THAT(result, Passes());
}

}  // namespace
}  // namespace gradcheck::testing
