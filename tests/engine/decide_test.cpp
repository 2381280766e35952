#include <gradcheck/engine/judge/decide.hpp>
#include <gradcheck/engine/noise/error_model.hpp>

#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

using detail::Budget;
using detail::decide;
using detail::Estimate;
using detail::Reason;

detail::ErrorModel model_of(DType dtype, double typical, double condition = 0) {
  detail::ErrorModel model(dtype, {}, {});
  model.set_scale({.typical = typical, .condition = condition});
  return model;
}

/// An element with sizes drawn over many octaves.
struct Drawn {
  explicit Drawn(Random random) : random(random) {}
  double size(Index k) const { return std::exp2(12 * random.uniform(k) - 6); }
  DType dtype() const { return float_dtypes()[random.below(4, 0)]; }
  Estimate truth(double scale) const {
    return {scale * random.sign(1) * size(1), scale * 0x1p-30 * size(2), scale * size(3),
            1 + random.below(9999, 4)};
  }
  Budget budget(double scale) const {
    return model_of(dtype(), scale * size(5), size(6))
        .rule()
        .budget(truth(scale), scale * size(7), scale * size(8));
  }

  Random random;
};

TEST_CASE("at a kink, any claim within the range passes") {
  const auto at = [](double claim, const detail::SlopeRange& range) {
    return detail::decide(claim, range, 0.01, float_format(DType::F32));
  };
  const detail::SlopeRange range{.lowest = 0, .highest = 1};
  for (const double claim : {-0.005, 0.0, 0.5, 1.005})
    CHECK(at(claim, range).verdict == Verdict::Pass);
  for (const double claim : {-0.02, 1.02, double{NAN}})
    CHECK(at(claim, range).verdict == Verdict::Fail);
  CHECK(at(2, {.highest = 1, .is_incomplete = true}).reason == detail::Reason::TooManyTies);
  CHECK(at(2, {.highest = 1, .is_singular = true}).reason == detail::Reason::NoDerivative);
}

TEST_CASE("an element passes, fails, or is undecided for a reason") {
  const FloatFormat f16 = float_format(DType::F16);
  const Budget budget{.passing = 0.1, .failing = 0.3, .typical = 1};
  CHECK(decide(1.09, {1, 0}, budget, f16).verdict == Verdict::Pass);
  CHECK(decide(1.2, {1, 0}, budget, f16).reason == Reason::IllConditioned);
  CHECK(decide(1.31, {1, 0}, budget, f16).verdict == Verdict::Fail);
  CHECK(decide(1.15, {1, 0.06}, budget, f16).verdict == Verdict::Pass);
  CHECK(decide(9, {1, 0.5}, budget, f16).reason == Reason::NoDerivative);
  CHECK(decide(NAN, {1, 0}, budget, f16).verdict == Verdict::Fail);
  CHECK(decide(HUGE_VAL, {1, 0}, budget, f16).verdict == Verdict::Fail);
  CHECK(decide(HUGE_VAL, {7e4, 0}, budget, f16).reason == Reason::GradientOverflows);
  CHECK(decide(1e-300, {0, 0}, {}, f16).verdict == Verdict::Fail);
}

TEST_CASE("a larger error never gets a milder verdict") {
  for (Index draw = 0; draw < 300; ++draw) {
    const Drawn drawn(Random(1).stream(draw));
    const Estimate truth = drawn.truth(1);
    std::vector<Verdict> verdicts;
    for (int octave = -50; octave < 30; ++octave) {
      verdicts.push_back(decide(truth.value + std::ldexp(drawn.random.sign(9), octave), truth,
                                drawn.budget(1), float_format(drawn.dtype()))
                             .verdict);
    }
    CAPTURE(draw);
    CHECK((verdicts.front() == Verdict::Pass && verdicts.back() == Verdict::Fail &&
           std::ranges::is_sorted(verdicts)));
  }
}

TEST_CASE("a budget follows a power of two exactly") {
  for (Index draw = 0; draw < 300; ++draw) {
    const Drawn drawn(Random(2).stream(draw));
    CHECK(drawn.budget(256).passing == 256 * drawn.budget(1).passing);
    CHECK(drawn.budget(256).failing == 256 * drawn.budget(1).failing);
  }
}

TEST_CASE(
    "nothing that could explain an error lets one pass that is above the coarsest resolution") {
  for (Index draw = 0; draw < 300; ++draw) {
    const Drawn drawn(Random(3).stream(draw));
    const Budget budget = drawn.budget(1);
    const Estimate truth = drawn.truth(1);
    const double size =
        detail::reference_size(budget.typical, std::max(std::abs(truth.value), truth.terms));
    CHECK(budget.passing <= budget.failing);
    CHECK(budget.passing < detail::kPolicy.coarsest_resolution * size);
  }
}

TEST_CASE("a budget counts the dtype's roundings, and a long sum's") {
  CHECK(model_of(DType::BF16, 1).rule().budget({2, 0}, 0).passing == 2 * 8 * 0x1p-8);
  CHECK(model_of(DType::F32, 1).rule().budget({0.5, 0}, 0).passing == 64 * 0x1p-24);
  CHECK(model_of(DType::F32, 1).rule().budget({1, 0, 1, 1 << 20}, 0).passing == 4096 * 0x1p-24);
}

}  // namespace
}  // namespace gradcheck::testing
