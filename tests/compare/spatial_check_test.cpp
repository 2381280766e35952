#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

Comparison run(const SpatialCheck& check) {
  Tensor ids(DType::I64, {2});
  ids.data<std::int64_t>()[1] = 9'007'199'254'740'993;
  return check.compare(NamedTensors{
      {"logits", Tensor(DType::BF16, {2, 3}, {NAN, 0.125, 0, 100, 1, 2})}, {"ids", ids}});
}

TEST_CASE("floats match within a share of the largest gold, and integers exactly") {
  CHECK(run({"logits", 3, {100, 1, 2}}));
  CHECK(run({"logits", 3, {100, 2}, 0.01}));
  CHECK_FALSE(run({"logits", 4, {2, 2}, 0.01}));
  CHECK(run({"logits", 3, {100, 2.5, 2}, 0.01}).worst.at(0).coordinates ==
        std::vector<Index>{1, 1});
  CHECK(run({"logits", 1, std::vector{0.125F, 0.F}}));
  CHECK(run({"logits", 4, Tensor(DType::F16, {2, 1}, {1, 2})}));
  CHECK_FALSE(run({"logits", 0, {NAN}, 1}));
  CHECK(run({"logits", 3, {HUGE_VAL, 5}, 0.1}).count == 2);
  CHECK(run({"ids", 0, {0, 9'007'199'254'740'993}}));
  CHECK_FALSE(run({"ids", 1, {9'007'199'254'740'992}, 0.5, 10}));
}

TEST_CASE("gold that is all zero needs a floor") {
  CHECK_FALSE(run({"logits", 1, {0, 0}, 0.5}));
  CHECK(run({"logits", 1, {0, 0}, 0.5, 0.125}));
}

TEST_CASE("a check that cannot be made is an error") {
  CHECK_ERROR(run({"logits", 0, {}, 0.1}), "gold is empty");
  CHECK_ERROR(run({"logits", 5, {1, 2}, 0.1}),
              "2 elements from offset 5 are out of range for shape [2, 3]");
  CHECK_ERROR(run({"logits", -1, {1}}), "out of range");
  CHECK_ERROR(run({"logits", INT64_MAX, {1}}), "out of range");
  CHECK_ERROR(run({"logits", 0, {1}, -1}), "tolerance");
  CHECK_ERROR(run({"logit", 0, {1}}), "did you mean 'logits'?");
}

TEST_CASE("a case carries checks of its outputs and gradients") {
  const GradientTestCase product =
      GradientTestCase("mul", DType::F32, {{2}, {2}})
          .with_inputs({Tensor(DType::F32, {2}, {2, 3}), Tensor(DType::F32, {2}, {5, 7})})
          .with_upstream(Tensor(DType::F32, {2}, {1, 2}));
  const GradientTestCase right =
      product.with_spatial_check({"output0", 0, {10, 21}}).with_spatial_check({"a.grad", 1, {14}});
  CHECK_THAT(right.run(), Passes("SpatialCheck: pass"));
  CHECK_THAT(right.with_only_properties({}).run(), Passes());

  const Result wrong = right.with_spatial_check({"b.grad", 0, {2, 6.5}, 1e-3}).run();
  CHECK_THAT(wrong, Fails("value of b.grad from offset 0: 1 of 2 elements over atol 0.0065"));
  CHECK_THAT(wrong.replay, Mentions(R"(.with_spatial_check({"a.grad", 1, {14}, 0, 0}))"));
  CHECK(wrong.property("NumericalConsistency").verdict == Verdict::Pass);
  CHECK_ERROR(product.with_spatial_check({"c.grad", 0, {1}}).require_valid(),
              "mul: SpatialCheck: unknown tensor 'c.grad'");
  CHECK_ERROR(product.with_spatial_check({"a.grad", 2, {1}}).run(), "out of range");
}

}  // namespace
}  // namespace gradcheck::testing
