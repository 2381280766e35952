#include <algorithm>
#include <cmath>

#include <gradcheck/engine/noise/intermediate_rounding.hpp>
#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/op/guarded_call.hpp>

namespace gradcheck::detail {
namespace {

// Long moves drown the kernels' own rounding, so a careless kernel gains little from them.
constexpr Index kLongDraws = 12;
constexpr double kAllowedShare = 3.0 / 8;
constexpr double kLongNarrowSteps = kPolicy.narrow_intermediate_steps / kAllowedShare;
constexpr double kLongWideSteps = kPolicy.wide_intermediate_steps / kAllowedShare;
// An error that all elements share comes from a few values, each at most half a step off.
constexpr double kSharedShare = kAllowedShare / 4;
// Short moves cross the kinks that rounding itself can, whose effect does not shrink with the move.
// Once the first draws have met one, the rest miss a kink that a quarter of them cross once in
// 10^6.
constexpr Index kFirstShortDraws = 12;
constexpr Index kShortDraws = 48;
constexpr double kShortNarrowSteps = 1;
constexpr double kShortWideSteps = 4;
constexpr double kDoubtedMultiple = 1.5;

using Sizes = std::vector<std::vector<double>>;

double finite_or(double value, double otherwise) {
  return std::isfinite(value) ? value : otherwise;
}

// A change that is not finite counts as `overflow`.
void raise(Sizes& sizes, const Sizes& changes, double overflow) {
  for (std::size_t k = 0; k < changes.size(); ++k) {
    for (std::size_t i = 0; i < sizes[k].size(); ++i)
      sizes[k][i] = std::max(sizes[k][i], finite_or(std::abs(changes[k][i]), overflow));
  }
}

// Up to `lost`, a tensor may be all rounding.
bool are_alike_in_size(double lost, const Tensor& a, const Tensor& b) {
  constexpr double kMostRatio = 4;
  const auto [smaller, larger] =
      std::minmax({root_mean_square(a.values()), root_mean_square(b.values())});
  return larger <= std::max(kMostRatio * smaller, lost);
}

double slope_of(const std::vector<double>& changes, const std::vector<double>& values) {
  const double unit = quantile(values, 1);
  double product = 0;
  double squares = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i] / unit)) continue;
    product += (values[i] / unit) * (finite_or(changes[i], 0) / unit);
    squares += (values[i] / unit) * (values[i] / unit);
  }
  return squares > 0 ? product / squares : 0;
}

}  // namespace

std::optional<Effect> IntermediateRounding::effect(int tensor,
                                                   std::span<const WrongElement> wrong) {
  if (!measure() || !may_explain(allowances_[tensor].errors, base_[tensor].shape(), wrong) ||
      varies_by_itself())
    return std::nullopt;
  return Effect{.allowance = allowances_[tensor],
                .remark = "the rounding of intermediate values was allowed for"};
}

std::optional<Effect> IntermediateRounding::effect_at_kinks(int tensor,
                                                            std::span<const WrongElement> wrong) {
  // A kink that a short move crosses, a long one crosses too.
  if (wrong.empty() || !measure() || !may_explain(longest_[tensor], base_[tensor].shape(), wrong) ||
      varies_by_itself())
    return std::nullopt;
  if (!may_explain(after_short_moves(tensor, kFirstShortDraws).allowance.errors,
                   base_[tensor].shape(), wrong))
    return std::nullopt;
  return after_short_moves(tensor, kShortDraws);
}

Effect IntermediateRounding::after_short_moves(int tensor, Index draws) {
  if (shortest_.empty()) shortest_ = zeros();
  for (; short_draws_ < draws; ++short_draws_) {
    const Perturbation move{random_.stream(~short_draws_), kShortNarrowSteps, kShortWideSteps};
    raise(shortest_, changes_by(move, base_), 0);
  }
  Effect effect{.allowance = allowances_[tensor], .doubt = Reason::RoundingCrossesKink};
  std::vector<double>& errors = effect.allowance.errors;
  for (std::size_t i = 0; i < errors.size(); ++i) {
    // An effect that grows with the move is no kink's, but an unstable formula's.
    if (has_narrow_values_ || longest_[tensor][i] <= 8 * shortest_[tensor][i])
      errors[i] = std::max(errors[i], kDoubtedMultiple * shortest_[tensor][i]);
  }
  return effect;
}

bool IntermediateRounding::measure() {
  if (is_measured_) return *is_measured_;
  is_measured_ = false;
  const Perturbation none{random_, 0, 0};
  try {
    base_ = rerun_(kernels_.point(none));
    if (*none.coarsest_unit == 0) return false;
    plain_ = rerun_(kernels_.point());
  } catch (const OpFailure&) {
    return false;
  }
  // Watching a function may break it, and what it then gives would excuse any fault.
  const double lost = kPolicy.narrow_budget * *none.coarsest_unit * scale_;
  if (!std::ranges::equal(base_, plain_, std::bind_front(are_alike_in_size, lost))) return false;
  has_narrow_values_ = *none.coarsest_unit > kF32Unit;
  measure_long_moves();
  for (const Allowance& allowance : allowances_)
    spreads_.push_back(root_mean_square(allowance.errors));
  for (std::size_t k = 0; k < base_.size() && !has_narrow_values_; ++k) {
    limit_to_stable_loss(allowances_[k].errors, base_[k], scale_);
    allowances_[k].slope = std::fmin(allowances_[k].slope, kPolicy.most_lost_to_f32_values);
  }
  is_measured_ = true;
  return true;
}

void IntermediateRounding::measure_long_moves() {
  longest_ = zeros();
  for (std::vector<double>& errors : zeros()) allowances_.push_back({std::move(errors)});
  const double weight = 1 / std::sqrt(kLongDraws);
  for (Index draw = 0; draw < kLongDraws; ++draw) {
    const Sizes changes =
        changes_by(Perturbation{random_.stream(draw), kLongNarrowSteps, kLongWideSteps}, base_);
    raise(longest_, changes, HUGE_VAL);
    for (std::size_t k = 0; k < changes.size(); ++k) {
      std::vector<double>& errors = allowances_[k].errors;
      double& slope = allowances_[k].slope;
      for (std::size_t i = 0; i < errors.size(); ++i)
        errors[i] = std::hypot(errors[i], weight * kAllowedShare * finite_or(changes[k][i], 0));
      slope = std::hypot(slope, weight * kSharedShare * slope_of(changes[k], base_[k].values()));
    }
  }
}

// A race would pass for an effect of the moves.
bool IntermediateRounding::varies_by_itself() {
  if (varies_) return *varies_;
  Sizes own = zeros();
  for (int draw = 0; draw < 2; ++draw) raise(own, changes_by(std::nullopt, plain_), 0);
  varies_ = !std::ranges::equal(own, spreads_, [](const auto& sizes, double spread) {
    return 2 * root_mean_square(sizes) <= spread;
  });
  return *varies_;
}

Sizes IntermediateRounding::zeros() const {
  Sizes sizes;
  for (const Tensor& tensor : base_) sizes.emplace_back(tensor.size());
  return sizes;
}

Sizes IntermediateRounding::changes_by(const std::optional<Perturbation>& perturbation,
                                       const std::vector<Tensor>& base) const {
  Sizes changes;
  try {
    for (const Tensor& tensor : rerun_(kernels_.point(perturbation)))
      changes.push_back(tensor.values());
  } catch (const OpFailure&) {
    return {};
  }
  for (std::size_t k = 0; k < changes.size(); ++k)
    std::ranges::transform(changes[k], base[k].values(), changes[k].begin(), std::minus());
  return changes;
}

}  // namespace gradcheck::detail
