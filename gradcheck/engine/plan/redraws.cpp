#include <cmath>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/judge/slope_fit.hpp>
#include <gradcheck/engine/plan/noise_loop.hpp>
#include <gradcheck/engine/plan/redraws.hpp>
#include <gradcheck/op/guarded_call.hpp>

namespace gradcheck::detail {
namespace {

constexpr Index kLeastDraws = 12;
constexpr Index kMostDraws = 96;
// A larger case has enough elements of its own.
constexpr Index kLargestToRedraw = Index{1} << 12;

/// One input's slopes.
struct Slopes {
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

class Redraws {
 public:
  explicit Redraws(Experiment& first) : first_(first) {}

  // The first draw chose the input, so it is left out of the slopes.
  Judgement judge(int input, const Allowance& allowance) {
    Slopes slopes;
    for (Index draw = 0; draw < kMostDraws; ++draw) {
      if (const std::optional<Lean> lean = lean_at(draw, input))
        slopes.add({lean->slope, std::hypot(lean->allowed, allowance.slope)});
      if (slopes.count < 4 ? draw >= kLeastDraws
                           : slopes.excess() < -kPolicy.standard_errors * slopes.standard_error())
        break;
      if (slopes.count < kLeastDraws ||
          slopes.excess() <= kPolicy.repeated_standard_errors * slopes.standard_error())
        continue;
      return Judgement::fail(
          {.tensor = first_.point().signature.inputs[input].name,
           .description =
               fmt::format("over {} more draws of the case, the gradient is {}", slopes.count,
                           describe_slope(slopes.mean(), slopes.allowed / slopes.count)),
           .diagnosis = Diagnosis{Pattern::Scaled, "scaled by " + format_factor(slopes.mean())}});
    }
    return {Verdict::Pass};
  }

 private:
  std::optional<Lean> lean_at(Index draw, int input) {
    if (draw == std::ssize(drawn_)) {
      std::vector<std::optional<Lean>>& leans = drawn_.emplace_back(first_.point().inputs.size());
      const CasePoint point = first_.point().redrawn(
          first_.point().random.stream("properties").stream("redraws").bits(draw));
      Experiment experiment(first_, point);
      try {
        experiment.run();
        experiment.judge_gradients();
      } catch (const OpFailure&) {
        return std::nullopt;  // The op may refuse a moved input.
      } catch (const Undecidable&) {
        return std::nullopt;
      }
      std::ranges::transform(experiment.check().findings(), leans.begin(), &InputFindings::lean);
    }
    return drawn_[draw][input];
  }

  Experiment& first_;
  /// Per draw, per input.
  std::vector<std::vector<std::optional<Lean>>> drawn_;
};

}  // namespace

bool may_be_redrawn(const CasePoint& point) {
  return !point.upstream_is_given && point.quantiser_fit == QuantiserFit::None &&
         total_size(point.signature.inputs) <= kLargestToRedraw;
}

Judgements find_bias_over_draws(Experiment& first) {
  const CasePoint& point = first.point();
  if (!may_be_redrawn(point) || first.config().max_evaluations) return {};
  Redraws redraws(first);
  Roundings roundings(first.kernels(), first.upstream(), point.random);
  Judgements failures;
  for (int input = 0; input < std::ssize(point.inputs); ++input) {
    const std::optional<Lean>& lean = first.check().findings()[input].lean;
    if (!lean || !lean->is_worth_more_draws()) continue;
    Judgement judgement = judge_allowing_for_rounding(
        roundings, input, first.gradients()[input],
        [&](const Tensor&, const Allowance& allowance) { return redraws.judge(input, allowance); });
    if (judgement.fault) failures.push_back(std::move(judgement));
  }
  return failures;
}

}  // namespace gradcheck::detail
