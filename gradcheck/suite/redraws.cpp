#include <cmath>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/slope_fit.hpp>
#include <gradcheck/suite/redraws.hpp>

namespace gradcheck::detail {
namespace {

constexpr Index kLeastDraws = 12;
constexpr Index kMostDraws = 96;
// The test is repeated after each draw, which takes more than the usual two.
constexpr double kStandardErrors = 4;

/// One input's slopes.
struct Tally {
  void add(const Lean& lean) {
    ++count;
    sum += lean.slope;
    squares += lean.slope * lean.slope;
    allowed += lean.allowed;
  }
  double mean() const { return sum / count; }
  /// How far the mean is past what is allowed.
  double excess() const { return (std::abs(sum) - allowed) / count; }
  double standard_error() const {
    return std::sqrt(std::max(0.0, squares / count - mean() * mean()) / (count - 1));
  }

  double count = 0;
  double sum = 0;
  double squares = 0;
  double allowed = 0;
};

}  // namespace

std::vector<Fault> find_bias_over_draws(const Signature& signature, const Leans& first,
                                        const Allowances& allowances,
                                        const std::function<Leans(Index)>& redraw) {
  // The first draw chose them, so it is left out of their tallies.
  std::vector<std::pair<int, Tally>> open;
  for (int input = 0; input < std::ssize(first); ++input) {
    if (first[input] && std::abs(first[input]->slope) > first[input]->allowed * 2 / 3)
      open.emplace_back(input, Tally());
  }
  std::vector<Fault> faults;
  for (Index draw = 0; draw < kMostDraws && !open.empty(); ++draw) {
    const Leans leans = redraw(draw);
    std::erase_if(open, [&](std::pair<int, Tally>& entry) {
      auto& [input, tally] = entry;
      const double shared = allowances.empty() ? 0 : allowances[input].slope;
      if (leans[input]) tally.add({leans[input]->slope, std::hypot(leans[input]->allowed, shared)});
      if (tally.count < 4) return draw >= kLeastDraws;
      if (tally.count < kLeastDraws || tally.excess() <= kStandardErrors * tally.standard_error())
        return tally.excess() < -2 * tally.standard_error();
      faults.push_back(
          {.tensor = signature.inputs[input].name,
           .description =
               fmt::format("over {} more draws of the case, the gradient is {}", tally.count,
                           describe_slope(tally.mean(), tally.allowed / tally.count)),
           .diagnosis = Diagnosis{Pattern::Scaled, "scaled by " + format_factor(tally.mean())}});
      return true;
    });
  }
  return faults;
}

}  // namespace gradcheck::detail
