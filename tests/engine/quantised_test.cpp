#include <gradcheck/engine/plan/exact_values.hpp>
#include <gradcheck/suite/instance.hpp>

#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

using Rounding = std::function<double(double value, Random random, Index i)>;

double to_nearest(double value, Random /*random*/, Index /*i*/) {
  return Float8E4M3::saturated(value);
}

// To e4m3, after adding `offset` of a step to the magnitude.
double truncated(double value, double offset) {
  const double step = detail::spacing_at(DType::F8E4M3, value);
  return std::copysign(std::floor(std::abs(value) / step + offset) * step, value);
}

Rounding with_random_bits(int bits) {
  return [bits](double value, Random random, Index i) {
    return truncated(value, std::ldexp(std::floor(std::ldexp(random.uniform(i), bits)), -bits));
  };
}

// A linear layer with a reference alone, whose backward quantises the upstream gradient.
Op linear(const Rounding& round) {
  const Op whole = catalogue("matmul");
  const BackwardKernel backward = [round](const BackwardCall& call) {
    const Values a = to_host(call.input(0)).values();
    const Values b = to_host(call.input(1)).values();
    Values upstream = to_host(call.upstream(0)).values();
    const double scale =
        std::abs(std::ranges::max(upstream, {}, [](double v) { return std::abs(v); })) / 448;
    for (Index i = 0; i < std::ssize(upstream) && scale > 0; ++i)
      upstream[i] = scale * round(upstream[i] / scale, Random(call.seed()), i);
    const Index inner = call.input(1).shape()[0];
    const Index columns = call.input(1).shape()[1];
    Values of_a(a.size());
    Values of_b(b.size());
    for (Index i = 0; i < std::ssize(upstream); ++i) {
      for (Index k = 0; k < inner; ++k) {
        of_a[i / columns * inner + k] += upstream[i] * b[k * columns + i % columns];
        of_b[k * columns + i % columns] += upstream[i] * a[i / columns * inner + k];
      }
    }
    std::ranges::copy(of_a, call.gradient<BFloat16>(0));
    std::ranges::copy(of_b, call.gradient<BFloat16>(1));
  };
  return whole.without_kernels().with_backward(DType::BF16, Device::cpu(), backward);
}

Result run(const Op& op) { return GradientTestCase(op, DType::BF16, {{48, 16}, {16, 64}}).run(); }

TEST_CASE("a quantised kernel is judged at two resolutions, and fails for a small fault") {
  const Op op = linear(to_nearest).with_arithmetic(Arithmetic::FP8);
  const Result right = run(op);
  CHECK_THAT(right, Passes("at values that fp8 rounds"));
  CHECK(right.resolution < 0.2);
  CHECK(right.coarse_resolution > 0.5);
  CHECK_THAT(run(spoiled(op, 0, scaled_by(1.03))), Fails("values that fp8 holds exactly"));
  const Rounding with_wrong_divisor = [](double value, Random random, Index i) {
    return to_nearest(value / 1.03, random, i);
  };
  CHECK_THAT(run(linear(with_wrong_divisor).with_arithmetic(Arithmetic::FP8)),
             Fails("between the levels"));
}

TEST_CASE("a wrong divisor does not pass when evaluations run out before the test of bias") {
  const Op op = linear([](double value, Random random, Index i) {
                  return to_nearest(value / 1.03, random, i);
                }).with_arithmetic(Arithmetic::FP8);
  const GradientTestCase test_case(op, DType::BF16, {{48, 16}, {16, 64}});
  const Index needed = test_case.run().evaluations;
  for (const Index short_by : {5, 20, 80}) {
    CAPTURE(needed, short_by);
    const Result result = test_case.with_config({.max_evaluations = needed - short_by}).run();
    CHECK((result.verdict == Verdict::Inconclusive || result.verdict == Verdict::Fail));
  }
}

TEST_CASE("only a kernel that a declaration would pass is told of it") {
  CHECK_THAT(run(linear(to_nearest)), Fails("declare the arithmetic fp8 or mxfp8"));
  CHECK_THAT(run(spoiled(linear(to_nearest), 0, scaled_by(1.1))), Fails() && !Fails("declare"));
  const Op smooth = spoiled(catalogue("matmul"), 0, [](Values& gradient) {
    for (Index i = 0; i < std::ssize(gradient); ++i) gradient[i] *= 1 + 0.05 * Random(1).normal(i);
  });
  CHECK_THAT(run(smooth), Fails() && !Fails("declare"));
  const Rounding with_other_scale = [](double value, Random random, Index i) {
    return to_nearest(value / 1.3, random, i) * 1.3;
  };
  CHECK_THAT(run(linear(with_other_scale)), Fails("as with a long sum in 16 bits; only if"));
}

TEST_CASE("where intermediates are quantised, a bias fails, and a small case is undecided") {
  const Op op = linear(to_nearest).with_arithmetic(Arithmetic::FP8, Quantised::Intermediates);
  CHECK_THAT(run(op), Passes("only a bias or a gross error shows"));
  CHECK_THAT(run(spoiled(op, 0, scaled_by(1.05))), Fails());
  const Op coarser = op.with_arithmetic(Arithmetic::NVFP4, Quantised::Intermediates);
  CHECK_THAT(run(spoiled(coarser, 0, scaled_by(0))), Fails());
  CHECK_THAT(GradientTestCase(coarser, DType::BF16, {{2, 3}, {3, 2}}).run(), IsInconclusive());
  CHECK_ERROR(op.with_arithmetic(Arithmetic::TF32, Quantised::Operands), "expected fp8");
}

TEST_CASE("the mean over seeds has no bias") {
  const auto stochastic = [](const Rounding& round) {
    return linear(round).with_arithmetic(Arithmetic::FP8).with_stochastic_rounding();
  };
  CHECK_THAT(run(stochastic(with_random_bits(24))), Passes("the mean over 64 seeds"));
  CHECK_THAT(run(stochastic(with_random_bits(2))), Fails());
  CHECK_THAT(run(stochastic(with_random_bits(0))), Fails());
  CHECK_THAT(run(spoiled(stochastic(with_random_bits(24)), 0, scaled_by(1.01))), Fails());
  CHECK_THAT(run(stochastic(to_nearest)), IsInconclusive("no gradient changes with the seed"));
}

TEST_CASE("each block of 16 exact values has a largest that is 7 times a power of two") {
  const Op op = catalogue("quantized_linear");
  for (Index draw = 0; draw < 40; ++draw) {
    const Index rows = 1 + Random(draw).below(70, 0);
    const Index width = 1 + Random(draw).below(70, 1);
    const auto point =
        detail::Instance::of(GradientTestCase(op, DType::BF16, {{rows, width}, {1, width}}));
    const Tensor x = detail::held_exactly(point, static_cast<detail::Doubled>(draw % 5)).inputs[0];
    const auto has_exact_scale = [&](Index first, Index count, Index stride) {
      double largest = 0;
      for (Index k = 0; k < std::min<Index>(count, 16); ++k)
        largest = std::max(largest, std::abs(x.at(first + k * stride)));
      return std::scalbn(largest, -std::ilogb(largest)) == 1.75;
    };
    Index inexact = 0;
    for (Index i = 0; i < x.size(); ++i) {
      inexact += i % width % 16 == 0 && !has_exact_scale(i, width - i % width, 1) ? 1 : 0;
      inexact += i / width % 16 == 0 && !has_exact_scale(i, rows - i / width, width) ? 1 : 0;
    }
    CAPTURE(rows, width);
    CHECK(inexact == 0);
  }
}

TEST_CASE("a straight-through estimator is judged by its surrogate, and told of that") {
  const auto rounding = [](double factor) {
    return Op("round")
        .with_elementwise_reference([](auto x) { return math::floor(x + 0.5); })
        .with_backward(DType::F32, Device::cpu(), [factor](const BackwardCall& call) {
          for (Index i = 0; i < call.input(0).size(); ++i)
            call.gradient<float>(0)[i] = static_cast<float>(factor * call.upstream<float>(0)[i]);
        });
  };
  const auto identity = [](auto in, auto out) {
    for (Index i = 0; i < out[0].size(); ++i) out[0][i] = in[0][i];
  };
  const auto check = [](const Op& op) { return GradientTestCase(op, DType::F32, {{7, 29}}).run(); };
  CHECK_THAT(check(rounding(1)), Fails("give a surrogate"));
  CHECK_THAT(check(rounding(1).with_surrogate(identity)), Passes("the surrogate's"));
  CHECK_THAT(check(rounding(1.001).with_surrogate(identity)), Fails("scaled by 1.001"));
  CHECK_THAT(check(rounding(1).with_arithmetic(Arithmetic::Int8)),
             IsInconclusive("a function that rounds"));
}

TEST_CASE("a fake quantiser's mask and learned step are judged beside the catalogue's") {
  const auto run_with = [](double highest, double clipped_share) {
    const Op op =
        catalogue("fake_quantize")
            .without_kernels()
            .with_backward(DType::F32, Device::cpu(), [=](const BackwardCall& call) {
              double of_scale = 0;
              for (Index i = 0; i < call.input(0).size(); ++i) {
                const float ratio = call.input<float>(0)[i] / *call.input<float>(1);
                const float level = std::rint(ratio);
                const float upstream = call.upstream<float>(0)[i];
                const bool is_inside = level >= -8 && level <= highest;
                call.gradient<float>(0)[i] = is_inside ? upstream : 0;
                of_scale += upstream * (is_inside ? level - ratio
                                                  : clipped_share * std::clamp(level, -8.0F, 7.0F));
              }
              *call.gradient<float>(1) = static_cast<float>(of_scale);
            });
    return GradientTestCase(op, DType::F32, {{16, 64}, {}}).run();
  };
  CHECK_THAT(run_with(7, 1), Passes());
  CHECK_THAT(run_with(8, 1), Fails("gradient of x"));
  CHECK(only_fault(run_with(7, 0)).tensor == "scale");
}

}  // namespace
}  // namespace gradcheck::testing
