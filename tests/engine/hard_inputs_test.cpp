#include <numeric>

#include "tests/faults/variants.hpp"
#include "tests/support/kernels.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

const std::vector<DType>& wide_range_dtypes() {
  static const std::vector dtypes{DType::F64, DType::F32, DType::BF16};
  return dtypes;
}

// The right kernel passes and one that is 3% off fails, with Real and without it.
void check_both_ways(const Op& op, const std::vector<Shape>& shapes,
                     const std::vector<DType>& dtypes = wide_range_dtypes()) {
  for (const DType dtype : dtypes) {
    for (const Precision precision : {Precision::Automatic, Precision::Double}) {
      const auto run = [&](const Op& candidate) {
        return GradientTestCase(candidate, dtype, shapes)
            .with_config({.precision = precision})
            .run();
      };
      CHECK_THAT(run(op), Passes());
      CHECK_THAT(run(spoiled(op, 0, scaled_by(1.03))), Fails());
    }
  }
}

TEST_CASE("steps follow the scale of the input") {
  check_both_ways(
      unary([](auto x) { return 2 * x; }, [](double) { return 2; }, Domain::normal(1e12, 1e11)),
      {{50}});
  const Op exp =
      unary([](auto x) { return math::exp(x) - 1; }, [](double x) { return std::exp(x); });
  for (const double scale : {0.0, 1e-25, 1e-7, 10.0})
    check_both_ways(exp.with_domain("x", Domain::normal(0, scale)), {{200}});
  const Op sin = unary([](auto x) { return 1e-25 * math::sin(x); },
                       [](double x) { return 1e-25 * std::cos(x); });
  for (const double scale : {1.0, 1e4})
    check_both_ways(sin.with_domain("x", Domain::normal(0, scale)), {{200}});
}

TEST_CASE("poles and undeclared edges near the inputs") {
  const Op log = unary([](auto x) { return math::log(x); }, [](double x) { return 1 / x; });
  check_both_ways(log.with_domain("x", Domain::range(0, 1e-7)), {{200}});
  check_both_ways(
      log.with_domain("x", matrix_of([](double z, Index, Index) { return std::exp(6 * z); })),
      {{500}});
  check_both_ways(unary([](auto x) { return 1 / x; }, [](double x) { return -1 / (x * x); }),
                  {{5000}});
}

TEST_CASE("steps stay inside the domain, one-sided at its edge") {
  const auto square = [](auto x) {
    if (x < 1 || x > 2) throw Error("left the domain");
    return x * x;
  };
  const Op op = unary(square, [](double x) { return 2 * x; }, Domain::range(1, 2));
  for (const DType dtype : float_dtypes()) {
    const auto run = [&](const Op& candidate) {
      return GradientTestCase(candidate, dtype, {{4}})
          .with_input(0, Tensor(dtype, {4}, {1, 2, 1.5, 1 + 1e-7}))
          .run();
    };
    CHECK_THAT(run(op), Passes());
    CHECK_THAT(run(spoiled(op, 0, [](Values& g) { g[1] = 0; })), Fails("[1]"));
  }
}

TEST_CASE("a kink near the inputs is stepped around") {
  const Op clamp = unary([](auto x) { return math::min(x, 1); }, [](double x) { return x < 1; },
                         Domain::normal(1, 1e-4));
  check_both_ways(clamp, {{2000}}, {DType::F64, DType::F32});
  const Result fast =
      GradientTestCase(clamp, DType::F64, {{2000}}).with_config(GradientCheckConfig::fast()).run();
  REQUIRE_THAT(fast, Passes());
  CHECK(fast.resolution.value() < 1e-4);
}

TEST_CASE("on a kink, any value between the slopes passes, and no other") {
  for (const DType dtype : float_dtypes()) {
    const auto run = [&](double at_zero) {
      const Op relu = unary([](auto x) { return math::max(x, 0); },
                            [=](double x) { return x == 0 ? at_zero : x > 0; });
      return GradientTestCase(relu, dtype, {{3}})
          .with_input(0, Tensor(dtype, {3}, {-1, 0, 1}))
          .run();
    };
    for (const double valid : {0.0, 0.5, 1.0})
      CHECK_THAT(run(valid), Passes("1 element on a kink"));
    for (const double invalid : {-0.25, 1.25}) CHECK_THAT(run(invalid), Fails("[1]"));
  }
}

TEST_CASE("sharp and masked softmaxes") {
  const Op softmax = catalogue("softmax");
  check_both_ways(softmax.with_domain("x", Domain::normal(0, 30)), {{64, 32}}, float_dtypes());
  for (const double mask : {-HUGE_VAL, -1e9, -3e38}) {
    const Domain causal =
        matrix_of([=](double z, Index row, Index column) { return column > row ? mask : z; });
    check_both_ways(softmax.with_domain("x", causal), {{16, 16}});
  }
}

TEST_CASE("an f16 softmax whose outputs are subnormal") {
  CHECK_THAT(GradientTestCase("softmax", DType::F16, {{100'000}}).run(),
             Passes("upstream gradient times 1024"));
}

TEST_CASE("a large f16 gradient that underflows at a given upstream gradient") {
  const auto run = [](const Op& op) {
    return GradientTestCase(op, DType::F16, {{Index{1} << 16}})
        .with_upstream(Tensor(DType::F16, {}, {6.4 / 256}))
        .run();
  };
  const auto flush_one = [](Values& gradient) {
    if (gradient[777] < float_format(DType::F16).smallest_normal) gradient[777] = 0;
  };
  const Op mean = faults::only_in(catalogue("mean"), DType::F16);
  CHECK_THAT(run(mean), Passes("judged with the upstream gradient times 1024"));
  CHECK_FALSE(run(spoiled(mean, 0, flush_one)).passed());
}

TEST_CASE("ill-conditioned and cancelling gradients") {
  const Op layer_norm = catalogue("layer_norm");
  check_both_ways(layer_norm.with_domain("x", Domain::normal(1000, 1)), {{4, 64}, {64}, {64}},
                  {DType::F64, DType::F32});
  for (const DType dtype : float_dtypes()) {
    CHECK_THAT(GradientTestCase(layer_norm, dtype, {{5, 1}, {1}, {1}}).run(), Passes("is zero"));
    CHECK_THAT(GradientTestCase(layer_norm, dtype, {{50, 2}, {2}, {2}}).run(), Passes());
    CHECK_THAT(GradientTestCase("softmax", dtype, {{4, 16}})
                   .with_upstream(Tensor(dtype, {4, 16}, Values(64, 1)))
                   .run(),
               Passes());
  }
}

TEST_CASE("terms that cancel inside the kernel are not blamed") {
  const Op op = catalogue("layer_norm");
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    const auto run = [&](const Op& candidate) {
      return GradientTestCase(candidate, DType::F32, {{64, 2}, {2}, {2}}).with_seed(seed).run();
    };
    CAPTURE(run(op));
    CHECK(run(op).verdict < Verdict::Fail);
    CHECK_THAT(run(spoiled(op, 0, scaled_by(2))), Fails());
  }
}

TEST_CASE("a large output does not widen the budget of a gradient that barely depends on it") {
  constexpr Index kWidth = 513;
  const Op log_softmax = Op("log_softmax").with_reference([](auto in, auto out) {
    ScalarOf<decltype(in)> sum = 0;
    for (const auto& x : in[0]) sum += math::exp(x);
    for (Index i = 0; i < kWidth; ++i) out[0][i] = in[0][i] - math::log(sum);
  });
  const Op op = log_softmax.with_backward(DType::BF16, Device::cpu(), [](const BackwardCall& call) {
    const auto* const upstream = call.upstream<BFloat16>(0);
    const float sum = std::accumulate(upstream, upstream + kWidth, 0.F);
    for (Index i = 0; i < kWidth; ++i)
      call.gradient<BFloat16>(0)[i] = upstream[i] - std::exp(call.output<BFloat16>(0)[i]) * sum;
  });
  CHECK_THAT(GradientTestCase(op, DType::BF16, {{kWidth}}).run(), Passes());
  CHECK_THAT(GradientTestCase(spoiled(op, 0, off_by_rms(512, 0.25)), DType::BF16, {{kWidth}}).run(),
             Fails("[512]"));
}

TEST_CASE("overflow fails no property of a right kernel") {
  const Op exp = Op("exp")
                     .with_elementwise_reference([](auto x) { return math::exp(x); })
                     .with_backward(DType::F16, Device::cpu(), [](const BackwardCall& call) {
                       *call.gradient<Float16>(0) =
                           *call.upstream<Float16>(0) * *call.output<Float16>(0);
                     });
  // The output overflows, and then only the gradient.
  for (const auto& [x, upstream, step] :
       {std::tuple(11.25, 0.5, "use smaller inputs"),
        std::tuple(11.0, 1.5, "give a smaller upstream gradient")}) {
    CHECK_THAT(GradientTestCase(exp, DType::F16, {{}})
                   .with_input(0, Tensor(DType::F16, {}, {x}))
                   .with_upstream(Tensor(DType::F16, {}, {upstream}))
                   .with_property(GradientProperty::Linearity)
                   .with_property(GradientProperty::ZeroForConstants)
                   .with_property(GradientProperty::ChainRule)
                   .run(),
               IsInconclusive(step));
  }
}

TEST_CASE("a long sum may round in f32, but not in bf16") {
  CHECK_THAT(GradientTestCase("add", DType::F32, {{300'000}, {}}).run(), Passes());
  const Op in_bf16 = with_plain_backward(
      catalogue("add"), [](const std::vector<Values>&, const std::vector<Values>& v) {
        Values sums(8);
        for (std::size_t i = 0; i < v[0].size(); ++i)
          sums[i % 8] = round_to(DType::BF16, sums[i % 8] + v[0][i]);
        return std::vector<Values>{v[0], sums};
      });
  CHECK_THAT(GradientTestCase(in_bf16, DType::BF16, {{1600, 8}, {8}}).run(),
             Fails("gradient of b"));
}

TEST_CASE("what cannot be decided is inconclusive") {
  const Op log = unary([](auto x) { return math::log(x); }, [](double x) { return 1 / x; });
  CHECK_THAT(GradientTestCase(log, DType::F32, {{20}}).run(),
             IsInconclusive("give the inputs a domain"));
  const auto steep =
      GradientTestCase(log, DType::F16, {{}}).with_input(0, Tensor(DType::F16, {}, {1e-6}));
  CHECK_THAT(steep.with_upstream(Tensor(DType::F16, {}, {1})).run(), IsInconclusive("overflows"));
  CHECK_THAT(steep.run(), Passes("upstream gradient divided by 128"));
  const Op from_output =
      catalogue("tanh").with_backward(DType::BF16, Device::cpu(), [](const BackwardCall& call) {
        const float y = *call.output<BFloat16>(0);
        *call.gradient<BFloat16>(0) = *call.upstream<BFloat16>(0) * (1 - y * y);
      });
  CHECK_THAT(GradientTestCase(from_output, DType::BF16, {{}})
                 .with_input(0, Tensor(DType::F32, {}, {5}))
                 .run(),
             IsInconclusive("use a wider dtype"));
  CHECK_THAT(
      GradientTestCase("tanh", DType::F32, {{3}}).with_upstream(Tensor(DType::F32, {3})).run(),
      IsInconclusive("all zeros"));
}

}  // namespace
}  // namespace gradcheck::testing
