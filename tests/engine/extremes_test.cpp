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
  CHECK_THAT(at(catalogue("sqrt"), DType::F32, {3e-28, 5e26}, {1, 1}).run(), !Fails());
}

TEST_CASE("a large neighbour that hides a tie blames no kernel") {
  CHECK_THAT(at(catalogue("sort"), DType::F32, {1, 0, -0.2, -0.2013, 2e-7, -9e4, 0, 0},
                {1, 1, 1, 1, 0, 1, -1, 1})
                 .with_seed(3)
                 .run(),
             !Fails());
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
    CHECK_THAT(at(catalogue("sort"), DType::BF16, x, upstream).with_seed(seed).run(), !Fails());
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
    CHECK_THAT(at(catalogue("sort"), DType::BF16, x, upstream).with_seed(seed).run(), !Fails());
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
