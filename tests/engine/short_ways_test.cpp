// The ways to a verdict in few evaluations, which must miss nothing that more would find.
#include "tests/faults/variants.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

Result run(const Op& op, DType dtype, const std::vector<Shape>& shapes, std::uint64_t seed = 0) {
  return GradientTestCase(faults::only_in(op, dtype), dtype, shapes).with_seed(seed).run();
}

TEST_CASE("a million elements of an elementwise op take 12 evaluations") {
  for (const DType dtype : {DType::F64, DType::BF16}) {
    const Result result = run(catalogue("tanh"), dtype, {{1024, 1024}});
    CHECK_THAT(result, Passes());
    CHECK(result.evaluations <= 12);
  }
}

TEST_CASE("a large elementwise case counts and names every wrong element") {
  const Spoil three = [](Values& gradient) {
    for (const Index i : {0, 70'001, 300 * 300 - 1}) gradient[i] += 1e-3;
  };
  for (const DType dtype : {DType::F64, DType::F32}) {
    CHECK_THAT(run(catalogue("relu"), dtype, {{300, 300}}), Passes());
    const Result wrong = run(spoiled(catalogue("relu"), 0, three), dtype, {{300, 300}});
    CHECK(only_fault(wrong).count == 3);
    CHECK_THAT(wrong, Fails("[233, 101]"));
  }
}

TEST_CASE("one weighted output does not make a large op look elementwise") {
  constexpr Index kRows = 40'000;
  const std::vector<Shape> shapes{{kRows, 1}, {1}, {1}};
  Values upstream(kRows);
  upstream[777] = 1;
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    CAPTURE(seed);
    const auto with = [&](const Op& op) {
      return GradientTestCase(op, DType::F64, shapes)
          .with_attr("eps", 0.1)
          .with_inputs({Tensor(DType::F64, shapes[0]), Tensor(DType::F64, {1}, {1.0}),
                        Tensor(DType::F64, {1}, {4096.0})})
          .with_upstream(Tensor(DType::F64, shapes[0], upstream))
          .with_seed(seed)
          .run();
    };
    CHECK_THAT(with(catalogue("batch_norm")), Passes());
    CHECK_THAT(with(spoiled(catalogue("batch_norm"), 0, scaled_by(1.01))), Fails());
  }
}

TEST_CASE("an f64 gradient takes as few evaluations for a long row as for a short one") {
  for (const Shape& shape : {Shape{64, 64}, Shape{1024}, Shape{64, 4096}}) {
    const Result result = run(catalogue("softmax"), DType::F64, {shape});
    CHECK_THAT(result, Passes());
    CHECK(result.evaluations <= 32);
    CHECK(result.resolution.value_or(1) < 1e-6);
  }
}

TEST_CASE("the fast preset takes no more evaluations than the default") {
  for (const GradientTestCase& test_case :
       {GradientTestCase("softmax", DType::F64, {{64, 4096}}),
        GradientTestCase(faults::only_in(catalogue("avg_pool2d"), DType::BF16), DType::BF16,
                         {{1, 2, 256, 256}})}) {
    const Result fast = test_case.with_config(GradientCheckConfig::fast()).run();
    CHECK_THAT(fast, Passes());
    CHECK(fast.evaluations <= test_case.run().evaluations);
  }
}

TEST_CASE("one group per block hides no f64 fault") {
  const Spoil cancelling = [](Values& gradient) {
    gradient[100] += 1e-6;
    gradient[101] -= 1e-6;
  };
  const Spoil swapped = [](Values& gradient) { std::swap(gradient[100], gradient[101]); };
  for (const Shape& shape : {Shape{16, 64}, Shape{64, 2048}}) {
    for (std::uint64_t seed = 0; seed < 3; ++seed) {
      CAPTURE(shape, seed);
      const auto with = [&](const Spoil& spoil) {
        return run(spoiled(catalogue("softmax"), 0, spoil), DType::F64, {shape}, seed);
      };
      CHECK_THAT(with(cancelling), Fails());
      CHECK_THAT(with(swapped), Fails());
      CHECK_THAT(with(scaled_by(1 + 1e-8)), Fails());
      const Fault fault = only_fault(with(off_by_rms(777, 1e-6)));
      CHECK(fault.worst.at(0).coordinates == shape.coordinates(777));
    }
  }
}

TEST_CASE("an error in a symmetric input's gradient does not cancel against its mirror image") {
  const auto with = [](const Spoil& spoil) {
    return run(spoiled(catalogue("cholesky"), 0, spoil), DType::F64, {{8, 8}});
  };
  const double resolution = with(scaled_by(1)).resolution.value_or(0);
  for (Index position = 0; position < 64; ++position)
    CHECK_THAT(with(off_by_rms(position, 4 * resolution)), Fails());
}

}  // namespace
}  // namespace gradcheck::testing
