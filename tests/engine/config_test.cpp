#include <set>

#include "tests/faults/variants.hpp"
#include "tests/support/kernels.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

using Config = GradientCheckConfig;

Result run_softmax(DType dtype, const Config& config, const Spoil& spoil = scaled_by(1)) {
  return GradientTestCase(spoiled(catalogue("softmax"), 0, spoil), dtype, {{4, 64}})
      .with_config(config)
      .run();
}

// The points at which exp is evaluated around 0that are multiples of the step.
std::set<double> points_of(Stencil stencil) {
  constexpr double kStep = 0x1p-6;
  std::set<double> points;
  const Op op =
      with_f64_forward(with_slope(Op("exp"), [](double x) { return std::exp(x); }), [&](double x) {
        if (x / kStep == std::round(x / kStep) && x != 0) points.insert(x / kStep);
        return std::exp(x);
      });
  const Result result = GradientTestCase(op, DType::F64, {{}})
                            .with_input(0, Tensor(DType::F64, {}))
                            .with_config({.step = kStep, .stencil = stencil})
                            .run();
  CHECK_THAT(result, Passes());
  return points;
}

TEST_CASE("a fixed step and stencil are the ones evaluated") {
  using Points = std::set<double>;
  CHECK(points_of(Stencil::Forward) == Points{1});
  CHECK(points_of(Stencil::Backward) == Points{-1});
  CHECK(points_of(Stencil::Central2) == Points{-1, 1});
  CHECK(points_of(Stencil::Automatic) == points_of(Stencil::Central2));
  CHECK(points_of(Stencil::Central4) == Points{-2, -1, 1, 2});
  CHECK(points_of(Stencil::Central6) == Points{-4, -2, -1, 1, 2, 4});
  CHECK(points_of(Stencil::Extrapolated).size() >= 6);
}

TEST_CASE("a higher order resolves more, and each stencil finds a fault") {
  double coarser = 1;
  for (const Stencil stencil :
       {Stencil::Forward, Stencil::Central2, Stencil::Central4, Stencil::Central6}) {
    const Result result = run_softmax(DType::F64, {.step = 0.02, .stencil = stencil});
    CHECK_THAT(result, Passes());
    CHECK(result.resolution < coarser / 4);
    coarser = result.resolution.value_or(0);
  }
  for (const Stencil stencil : {Stencil::Forward, Stencil::Backward, Stencil::Central2,
                                Stencil::Central4, Stencil::Central6, Stencil::Extrapolated}) {
    for (const Index groups : {4, 64}) {
      CHECK_THAT(run_softmax(DType::F32, {.stencil = stencil, .groups = groups}), Passes());
      CHECK_THAT(
          run_softmax(DType::F32, {.stencil = stencil, .groups = groups}, off_by_rms(70, 0.01)),
          Fails("[1, 6]"));
    }
  }
}

TEST_CASE("a poor step is never blamed on the kernel") {
  for (const double step : {1e-20, 1e-15, 1e-12, 0.5, 3.0, 100.0}) {
    for (const Stencil stencil : {Stencil::Forward, Stencil::Central2, Stencil::Central6}) {
      for (const char* op : {"softmax", "tanh", "relu"}) {
        const Result result = GradientTestCase(op, DType::F32, {{4, 64}})
                                  .with_config({.step = step, .stencil = stencil})
                                  .run();
        CAPTURE(step, result);
        CHECK(result.verdict < Verdict::Fail);
      }
    }
  }
  CHECK_THAT(run_softmax(DType::F32, {.step = 1e-20}), IsInconclusive("the given step"));
}

TEST_CASE("rtol and atol replace the error model") {
  CHECK_THAT(run_softmax(DType::F64, {.rtol = 0.02}, scaled_by(1.01)), Passes());
  CHECK_THAT(run_softmax(DType::F64, {.rtol = 0.005}, scaled_by(1.01)), Fails());
  const Spoil shifted = [](Values& gradient) { gradient[3] += 1e-4; };
  CHECK_THAT(run_softmax(DType::F64, {.atol = 2e-4}, shifted), Passes());
  CHECK_THAT(run_softmax(DType::F64, {.atol = 5e-5}, shifted), Fails());
  CHECK_THAT(run_softmax(DType::BF16, {.rtol = 1e-6}), Fails());
  CHECK_THAT(run_softmax(DType::F64, {.atol = 1}, scaled_by(0)),
             IsInconclusive("the given tolerance"));
}

TEST_CASE("the evaluation budget is never exceeded, and never passes a fault") {
  for (Index limit = 1; limit < 200; limit += 7) {
    const Result right = run_softmax(DType::F32, {.max_evaluations = limit});
    const Result wrong = run_softmax(DType::F32, {.max_evaluations = limit}, off_by_rms(70, 0.5));
    CAPTURE(limit, right, wrong);
    CHECK(std::max(right.evaluations, wrong.evaluations) <= limit);
    CHECK(right.verdict < Verdict::Fail);
    CHECK_FALSE(wrong.passed());
  }
  CHECK_THAT(run_softmax(DType::F32, {.max_evaluations = 10}),
             IsInconclusive("raise max_evaluations"));
  CHECK_THAT(run_softmax(DType::F32, {.max_evaluations = 64}), Passes());
}

TEST_CASE("groups trade evaluations for resolution, and grow until it is below 1") {
  const auto run = [](const Config& config) {
    return GradientTestCase(faults::only_in(catalogue("softmax"), DType::BF16), DType::BF16,
                            {{40'000}})
        .with_config(config)
        .run();
  };
  const Result few = run({.groups = 1});
  const Result many = run({.groups = 256});
  CHECK_THAT(few, Passes());
  CHECK(few.evaluations < many.evaluations);
  CHECK(few.resolution > many.resolution);
  CHECK_THAT(run({.max_evaluations = 90, .groups = 1}), IsInconclusive("hide inside a group"));
}

TEST_CASE("under strict, an f64 kernel that is off by 1e-12 fails, which only Real can show") {
  const Spoil slightly = scaled_by(1 + 1e-12);
  CHECK_THAT(run_softmax(DType::F64, {}, slightly), Passes());
  CHECK_THAT(run_softmax(DType::F64, Config::strict()), Passes());
  CHECK_THAT(run_softmax(DType::F64, Config::strict(), slightly), Fails());
  CHECK_THAT(run_softmax(DType::F64, Config::strict(), off_by_rms(70, 1e-12)), Fails("[1, 6]"));
  const Result in_double = run_softmax(
      DType::F64, {.precision = Precision::Double, .strict_f64 = true}, off_by_rms(70, 1e-13));
  CHECK_THAT(in_double, Passes());
  CHECK(in_double.resolution > 1e-13);
}

TEST_CASE("Precision::Real sees a slope that double absorbs") {
  const Op op = unary([](auto x) { return x + 1e13; }, [](double) { return 1; });
  const auto resolution = [&](Precision precision) {
    return GradientTestCase(op, DType::F64, {{8}})
        .with_config({.rtol = 1e-9, .precision = precision})
        .run()
        .resolution.value_or(1);
  };
  CHECK(resolution(Precision::Real) < 1e-8);
  CHECK(resolution(Precision::Automatic) < 1e-8);
  CHECK(resolution(Precision::Double) > 1e-4);
}

TEST_CASE("presets") {
  CHECK(Config::preset("default") == Config());
  CHECK_THAT(run_softmax(DType::BF16, {}, scaled_by(1.015)), Fails());
  CHECK_THAT(run_softmax(DType::BF16, Config::preset("relaxed"), scaled_by(1.015)), Passes());
  CHECK_THAT(run_softmax(DType::BF16, Config::preset("relaxed"), scaled_by(1.1)), Fails());
  // With no f64 backward, which needs few probes in any case.
  const GradientTestCase probed(faults::only_in(catalogue("softmax"), DType::F32), DType::F32,
                                {{4, 64}});
  CHECK(probed.with_config(Config::preset("fast")).run().evaluations <
        probed.run().evaluations / 3);
  CHECK_THAT(run_softmax(DType::F32, Config::preset("fast"), off_by_rms(70, 0.01)), Fails());
  CHECK_ERROR(Config::preset("strickt"), "did you mean 'strict'");
}

TEST_CASE("a config is checked and printed") {
  CHECK_ERROR(run_softmax(DType::F32, {.step = 0}),
              "softmax: config: expected step to be above 0, got 0");
  CHECK_ERROR(run_softmax(DType::F32, {.rtol = std::nan("")}), "rtol");
  CHECK(to_string(Config{.step = 0.5, .stencil = Stencil::Forward}) ==
        "{.step = 0.5, .stencil = Stencil::Forward}");
}

TEST_CASE("max_resolution leaves a coarser pass undecided, and a failure a failure") {
  const auto run = [](const Op& op, DType dtype) {
    return GradientTestCase(op, dtype, {{4, 9}}).with_config({.max_resolution = 1e-3}).run();
  };
  CHECK_THAT(run(catalogue("tanh"), DType::F32), Passes());
  const Result coarse = run(catalogue("tanh"), DType::BF16);
  CHECK(coarse.verdict == Verdict::Inconclusive);
  CHECK(coarse.property("NumericalConsistency").reason == "max_resolution");
  CHECK_THAT(coarse.replay, Mentions("--max-resolution 0.001"));
  CHECK_THAT(run(spoiled(catalogue("tanh"), 0, scaled_by(2)), DType::BF16), Fails("scaled by 2"));
}

TEST_CASE("max_resolution holds second gradients too") {
  const auto run = [](double limit) {
    return GradientTestCase("tanh", DType::BF16, {{4, 9}})
        .with_only_properties({GradientProperty::SecondOrder})
        .with_config({.max_resolution = limit})
        .run();
  };
  const Result loose = run(1);
  REQUIRE_THAT(loose, Passes());
  const double resolution = loose.property("SecondOrder").resolution.value();
  CHECK_THAT(run(0.9 * resolution), IsInconclusive("was asked for"));
}

}  // namespace
}  // namespace gradcheck::testing
