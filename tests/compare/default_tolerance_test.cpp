#include <gradcheck/core/random.hpp>

#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

Tensor normal(DType dtype, double size) {
  const Random random(3);
  Values values(5000);
  for (Index i = 0; i < std::ssize(values); ++i) values[i] = size * random.normal(i);
  return {dtype, {std::ssize(values)}, values};
}

TEST_CASE("with no tolerance, a tensor of any size is told from zeros and from its negation") {
  for (const DType dtype : float_dtypes()) {
    for (const double size : {1e-7, 1.0, 1e3}) {
      CAPTURE(dtype, size);
      const Tensor expected = normal(DType::F64, size);
      CHECK(compare(normal(dtype, size), expected));
      CHECK(compare(expected, normal(dtype, size)));
      CHECK_FALSE(compare(normal(dtype, 0), expected));
      CHECK_FALSE(compare(normal(dtype, -size), expected));
    }
  }
}

TEST_CASE("the default tolerance follows the narrower dtype") {
  for (const auto& [dtype, too_much] : std::vector<std::pair<DType, double>>{
           {DType::F64, 1e-8}, {DType::F32, 1e-3}, {DType::F16, 4e-3}, {DType::BF16, 3e-2}}) {
    CAPTURE(dtype);
    CHECK(compare(normal(dtype, 1 + too_much / 20), normal(DType::F64, 1)));
    CHECK_FALSE(compare(normal(dtype, 1 + too_much), normal(DType::F64, 1)));
  }
}

TEST_CASE("neither a mask's fill nor an outlier loosens the default tolerance") {
  Values expected(1000, -1e9);
  for (int i = 0; i < 100; ++i) expected[i] = 1e-3 * (i + 1);
  expected[100] = 1e6;
  Values actual = expected;
  actual[0] = 0;
  CHECK(compare(Tensor(DType::F32, {1000}, actual), Tensor(DType::F32, {1000}, expected)).count ==
        1);
}

TEST_CASE("nor does a fill that leaves a few values, or none but zeros") {
  for (const auto& [dtype, fill] : std::vector<std::pair<DType, double>>{
           {DType::F32, -1e9}, {DType::F32, -3e38}, {DType::F16, -1e4}, {DType::BF16, -3e38}}) {
    for (const double kept : {0.0, 0.5}) {
      CAPTURE(dtype, fill, kept);
      Values expected(50000);
      // Scores to which the fill was added differ from each other.
      for (int i = 0; i < 50000; ++i) expected[i] = fill + i % 64;
      expected[777] = kept;
      Values actual = expected;
      actual[777] += 0.1;
      CHECK(compare(Tensor(dtype, {50000}, actual), Tensor(dtype, {50000}, expected)).count == 1);
    }
  }
}

TEST_CASE("the default tolerance allows for cancellation in a saturated or a sparse gradient") {
  const Random random(5);
  for (const Index stride : {1, 997}) {
    Values exact(200000);
    Values narrow(200000);
    for (Index i = 0; i < std::ssize(exact); i += stride) {
      const auto x = static_cast<float>(3 * random.normal(i));
      exact[i] = 1 / std::pow(std::cosh(double{x}), 2);
      narrow[i] = 1 - std::tanh(x) * std::tanh(x);
    }
    CHECK(compare(Tensor(DType::F32, {200000}, narrow), Tensor(DType::F64, {200000}, exact)));
  }
}

TEST_CASE("the command, Diff and the assertions have that default") {
  const Scratch scratch;
  const Tensor gradient = normal(DType::F32, 1e-7);
  const Tensor zeros = normal(DType::F32, 0);
  write_safetensors(scratch.path("gold"), {{"g", gradient}});
  write_safetensors(scratch.path("zeros"), {{"g", zeros}});
  write_safetensors(scratch.path("rounded"), {{"g", gradient.to(DType::BF16)}});
  CHECK(run_gradcheck(scratch, "diff zeros gold").status == 1);
  CHECK(run_gradcheck(scratch, "diff zeros gold --rtol 1e-2").status == 1);
  CHECK(run_gradcheck(scratch, "diff zeros gold --atol 1e-5").status == 0);
  CHECK(run_gradcheck(scratch, "diff rounded gold").status == 0);
  CHECK_FALSE(Diff(scratch.path("gold")).compare(zeros));
  CHECK_THROWS_AS(assert_close(zeros, gradient), AssertionFailure);
  CHECK_THAT(zeros, !IsCloseTo(gradient));
  CHECK_THAT(normal(DType::BF16, 1), IsCloseTo(normal(DType::F32, 1)));
}

}  // namespace
}  // namespace gradcheck::testing
