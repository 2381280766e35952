// The joint check, which must pass right gradients in a few evaluations, and no wrong one.
#include <chrono>
#include <cmath>
#include <thread>

#include "tests/support/kernels.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

const std::vector<Shape> kNormShapes{{128, 512}, {512}, {512}};

/// Only the kernel in `dtype` is spoiled, so the f64 backward is still certified.
Op spoiled_in(DType dtype, const Op& op, const Spoil& spoil) {
  return op.with_backward(dtype, Device::cpu(),
                          spoiled(op, 0, spoil).backward(dtype, Device::cpu()));
}

/// The sum of the sines of any number of inputs.
Op sines() {
  const Op op = Op("sines")
                    .with_shape_rule([](const std::vector<Shape>& shapes, const Attrs&) {
                      return std::vector{shapes[0]};
                    })
                    .with_reference([](auto in, auto out) {
                      for (Index k = 0; k < in.size(); ++k) {
                        for (Index i = 0; i < out[0].size(); ++i) out[0][i] += math::sin(in[k][i]);
                      }
                    });
  return with_plain_backward(op,
                             [](std::vector<Values> inputs, const std::vector<Values>& upstream) {
                               for (Values& x : inputs) {
                                 for (std::size_t i = 0; i < x.size(); ++i)
                                   x[i] = upstream[0][i] * std::cos(x[i]);
                               }
                               return inputs;
                             });
}

TEST_CASE("all inputs share ten evaluations") {
  for (const DType dtype : {DType::F64, DType::F32}) {
    const Result norm = GradientTestCase("layer_norm", dtype, kNormShapes).run();
    CHECK_THAT(norm, Passes());
    CHECK(norm.evaluations == 10);
    CHECK(norm.resolution.value_or(1) < (dtype == DType::F64 ? 1e-8 : 1e-5));
    const Result many = GradientTestCase(sines(), dtype, std::vector(100, Shape{8})).run();
    CHECK_THAT(many, Passes());
    CHECK(many.evaluations <= 12);
  }
}

TEST_CASE("one wrong input of a hundred is found by halves") {
  for (const DType dtype : {DType::F64, DType::F32}) {
    const Result result = GradientTestCase(spoiled(sines(), 57, off_by_rms(3, 1e-3)), dtype,
                                           std::vector(100, Shape{8}))
                              .run();
    CHECK(only_fault(result).tensor == "input57");
    CHECK(result.evaluations < 400);
  }
}

TEST_CASE("no input hides an error of a few times the resolution behind the others") {
  const Op op = catalogue("layer_norm");
  for (const DType dtype : {DType::F64, DType::F32, DType::BF16}) {
    const double resolution = GradientTestCase(op, dtype, kNormShapes).run().resolution.value_or(0);
    for (int input = 0; input < 3; ++input) {
      CAPTURE(dtype, input);
      const Op wrong = spoiled(op, input, off_by_rms(511, 4 * resolution));
      CHECK(only_fault(GradientTestCase(wrong, dtype, kNormShapes).run())
                .worst.at(0)
                .coordinates.back() == 511);
    }
  }
}

TEST_CASE("a narrow gradient whose every element is within its budget can still be wrong") {
  constexpr Index kWidth = 512;
  // The sixth row is a hundred times larger, and so has a gradient that much smaller.
  const Domain rows =
      matrix_of([](double value, Index row, Index) { return row == 5 ? 100 * value : value; });
  const Tensor x = rows.generate({kNormShapes[0], DType::BF16, kNormShapes, {}, Random(1)});
  const auto run = [&](const Spoil& spoil) {
    return GradientTestCase(spoiled_in(DType::BF16, catalogue("layer_norm"), spoil), DType::BF16,
                            kNormShapes)
        .with_input(0, x)
        .run();
  };
  const auto row_times = [](Index row, double factor) -> Spoil {
    return [=](Values& gradient) {
      for (Index i = row * kWidth; i < (row + 1) * kWidth; ++i) gradient[i] *= factor;
    };
  };
  const Result right = run(scaled_by(1));
  CHECK_THAT(right, Passes("compared with the f64 backward"));
  CHECK(right.evaluations <= 24);
  CHECK_THAT(run(scaled_by(1.012)), Fails("on average"));
  CHECK_THAT(run(row_times(77, 1.022)), Fails("the elements [77, :]"));
  CHECK_THAT(run(row_times(5, 0.5)), Fails("[5, "));
  CHECK_THAT(run([](Values& gradient) { std::fill_n(&gradient[5 * kWidth], 100, 0); }),
             Fails("[5, "));
}

TEST_CASE("an examination holds a cross-entropy's small elements to the same size") {
  const std::vector<Shape> shapes{{32, 4096}, {32}};
  const Op op = catalogue("cross_entropy");
  CHECK_THAT(GradientTestCase(op, DType::BF16, shapes).run(), Passes());
  // A typical element is 16 times the median, and 3% of it is allowed.
  const Op wrong = spoiled_in(DType::BF16, op, [](Values& gradient) {
    Values sizes(gradient.size());
    std::ranges::transform(gradient, sizes.begin(), [](double value) { return std::abs(value); });
    std::ranges::sort(sizes);
    gradient[777] += sizes[sizes.size() / 2];
  });
  CHECK_THAT(GradientTestCase(wrong, DType::BF16, shapes).run(), Fails("[0, 777]"));
}

TEST_CASE("an f64 backward that is right only for a dense upstream gradient is not believed") {
  // It stops at the first zero of a column.
  const Op add = with_plain_backward(
      catalogue("add").without_kernels(),
      [](const std::vector<Values>& inputs, const std::vector<Values>& upstream) {
        Values sums(inputs[1].size());
        for (std::size_t column = 0; column < sums.size(); ++column) {
          for (std::size_t i = column; i < upstream[0].size() && upstream[0][i] != 0;
               i += sums.size())
            sums[column] += upstream[0][i];
        }
        return std::vector{upstream[0], sums};
      });
  const std::vector<Shape> shapes{{256, 256}, {256}};
  CHECK_THAT(GradientTestCase("add", DType::BF16, shapes).run(), Passes());
  CHECK_THAT(GradientTestCase(add, DType::BF16, shapes).run(), Fails("nonzero element"));
}

TEST_CASE("an element too large for the lines to move is examined") {
  const Op sine = unary([](auto x) { return x > 1e9 ? x - 0x1p38 : math::sin(x); },
                        [](double x) { return x > 1e9 ? 0 : std::cos(x); });
  const Domain one_huge = matrix_of(
      [](double value, Index row, Index column) { return row + column == 0 ? 0x1p38 : value; });
  const Tensor x = one_huge.generate({{32, 32}, DType::F64, {{32, 32}}, {}, Random(1)});
  CHECK_THAT(GradientTestCase(sine, DType::F64, {{32, 32}}).with_input(0, x).run(),
             Fails("[0, 0]"));
}

TEST_CASE("past its time limit a case is inconclusive, whether it is right or wrong") {
  for (const double slope : {1.0, 2.0}) {
    const Op slow = unary(
        [](auto x) {
          std::this_thread::sleep_for(std::chrono::milliseconds(2));
          return x;
        },
        [=](double) { return slope; });
    const GradientTestCase test_case(slow, DType::F32, {{1}});
    const Result late = test_case.with_config({.time_limit = 0.001}).run();
    CHECK_THAT(late, IsInconclusive("raise time_limit"));
    CHECK(late.evaluations <= 1);
    CHECK(test_case.with_config({.time_limit = 1e6}).run().verdict ==
          (slope == 1 ? Verdict::Pass : Verdict::Fail));
  }
  CHECK_ERROR(GradientCheckConfig{.time_limit = 0}.require_valid(), "time_limit");
}

}  // namespace
}  // namespace gradcheck::testing
