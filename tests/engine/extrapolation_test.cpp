#include <functional>

#include <gradcheck/engine/truth/extrapolation.hpp>

#include "tests/support/testing.hpp"

namespace gradcheck::testing {
namespace {

detail::Estimate slope_of(const std::function<double(double)>& f, double x, std::int8_t side = 0) {
  const double noise = 0x1p-51 * (1 + std::abs(f(x)));
  detail::Extrapolation table({.first_step = 0x1p-12,
                               .longest_step = 0.5,
                               .accepted_error = 1e-10,
                               .least_noise = noise,
                               .side = side});
  const auto change = [&](int way) {
    const double sum = table.takes_side(way) ? f(x + way * table.step()) - f(x) : 0;
    return detail::OutputChange{sum, sum * sum, 0, 1};
  };
  while (!table.done()) table.add_row(change(1), change(-1));
  return table.estimate();
}

TEST_CASE("a slope lies within its stated error, which is small") {
  for (Index draw = 0; draw < 200; ++draw) {
    const double x = 3 * Random(4).normal(draw);
    const auto side = static_cast<std::int8_t>(draw % 3 - 1);
    const detail::Estimate slope =
        slope_of([](double t) { return std::sin(t) + std::tanh(t); }, x, side);
    CAPTURE(x, side);
    CHECK(std::abs(slope.value - std::cos(x) - 1 / std::pow(std::cosh(x), 2)) <= slope.error);
    CHECK(slope.error < 1e-7);
    CHECK_FALSE(slope.kink);
  }
}

TEST_CASE("steps that all cross many pieces give no slope") {
  // An element of a long sort passes a neighbour every 1e-7, and each output has its own sign.
  detail::Extrapolation table(
      {.first_step = 0x1p-4, .longest_step = 0.5, .accepted_error = 1e-10, .least_noise = 2e-8});
  const auto change = [&](int way) {
    constexpr double kGap = 1e-7;
    const double pieces = table.step() / kGap;
    const double sum = kGap * std::sqrt(pieces) * Random(way).normal(std::ilogb(table.step()));
    return detail::OutputChange{sum, pieces * kGap * kGap, 0, static_cast<Index>(pieces)};
  };
  while (!table.done()) table.add_row(change(1), change(-1));
  CHECK_FALSE(table.estimate().is_settled(1));
}

TEST_CASE("at a kink the error spans both slopes, and beside one it does not") {
  const auto relu = [](double t) { return std::max(t, 0.0); };
  const detail::Estimate on = slope_of(relu, 0);
  CHECK((on.kink && on.value == 0.5 && on.error >= 0.5));
  const detail::Estimate beside = slope_of(relu, 1e-5);
  CHECK((!beside.kink && std::abs(beside.value - 1) <= beside.error && beside.error < 1e-6));
}

TEST_CASE("a kink that is a few hundred times the noise of its step is known for one") {
  const detail::Estimate slope = slope_of([](double t) { return 0x1p30 + std::abs(t); }, 0);
  CHECK((slope.kink && slope.error >= 1));
}

}  // namespace
}  // namespace gradcheck::testing
