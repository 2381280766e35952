#include <algorithm>
#include <cmath>

#include <gradcheck/core/elements.hpp>
#include <gradcheck/core/format.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/noise/stored_rounding.hpp>
#include <gradcheck/engine/statistics.hpp>

namespace gradcheck::detail {
namespace {

constexpr Index kDraws = 16;
// How many times its error a stored value is moved by. More would leave the range in which the
// kernel is nearly linear in it.
constexpr double kGain = 3;

// Moves are this much larger than what they stand for, so that a kernel whose result varies by
// itself gains little by that.
constexpr double kPerturbationGain = 8;

// The draws resolve an error to about 1/100 of a step. Where one term is nearly all of a sum, the
// others may lie in less.
constexpr double kBlindShare = 1.0 / 32;

// In steps of f32 or f64: what the error model allows a stored value, as a sum along the longest
// axis.
double steps_to_perturb(const Signature& signature) {
  return std::max(kPolicy.stored_steps, std::ceil(3 * std::sqrt(longest_input_axis(signature))));
}

double sign_of(Index draw) { return draw % 2 == 0 ? 1 : -1; }

}  // namespace

std::vector<Tensor> StoredRounding::stored() const {
  std::vector<Tensor> stored = base_.outputs;
  stored.insert(stored.end(), base_.saved.begin(), base_.saved.end());
  return stored;
}

// Each value up or down at random, by `gain` times what is allowed for.
std::vector<Tensor> StoredRounding::perturbed(Index draw, double gain) const {
  std::vector<Tensor> stored = this->stored();
  const double* truth = kernels_.true_results().data();
  for (Index k = 0; k < std::ssize(stored); truth += stored[k].size(), ++k) {
    const DType dtype = stored[k].dtype();
    if (!is_float(dtype)) continue;
    const bool is_narrow = format_of(dtype).is_narrow();
    const double steps = gain * (is_narrow ? kBlindShare : steps_to_perturb(kernels_.signature()));
    const Random random = random_.stream(k).stream(draw);
    const std::vector<double> values = stored[k].values();
    stored[k] = tabulate(dtype, stored[k].shape(), [&](Index i) {
      if (!std::isfinite(values[i]) || (values[i] == 0 && truth[i] == 0)) return values[i];
      // What underflowed keeps its sign.
      const double side = values[i] == 0 ? std::copysign(1.0, gain * truth[i]) : random.sign(i);
      return values[i] + side * steps * spacing_at(dtype, values[i]);
    });
  }
  return stored;
}

// A saved value whose last digits decide between a gradient and an overflow, as the logsumexp of
// huge scores does, may explain any error. A moved output may only have left its range.
double StoredRounding::overflow(std::size_t input) const {
  return base_.saved.empty() ? 0 : largest_[input];
}

const std::vector<double>& StoredRounding::blind_spot(int input) {
  constexpr Index kMoves = 8;
  for (Index draw = blind_spots_.empty() ? 0 : kMoves; draw < kMoves; ++draw) {
    const std::vector<Tensor> moved =
        kernels_.gradients(upstream_, {.stored = perturbed(draw / 2, sign_of(draw) / kBlindShare)});
    blind_spots_.resize(moved.size());
    for (std::size_t k = 0; k < moved.size(); ++k) {
      const std::vector<double> before = base_.gradients[k].values();
      const std::vector<double> after = moved[k].values();
      blind_spots_[k].resize(after.size());
      for (std::size_t i = 0; i < after.size(); ++i) {
        const double change = kBlindShare * std::abs(after[i] - before[i]);
        blind_spots_[k][i] =
            std::max(blind_spots_[k][i], std::isfinite(change) ? change : overflow(k));
      }
    }
  }
  return blind_spots_[input];
}

// A move is rounded up or down by a dither that covers [0, 1) evenly over the draws, so the moves'
// mean is what it should be. An error of more than two steps is not rounding, and stays.
std::vector<Tensor> StoredRounding::exaggerated(Index draw) const {
  std::vector<Tensor> stored = this->stored();
  const double* truth = kernels_.true_results().data();
  for (Index k = 0; k < std::ssize(stored); truth += stored[k].size(), ++k) {
    const DType dtype = stored[k].dtype();
    if (!is_float(dtype)) continue;
    const Random random = random_.stream(k);
    const std::vector<double> values = stored[k].values();
    stored[k] = tabulate(dtype, stored[k].shape(), [&](Index i) {
      if (!std::isfinite(truth[i] - values[i])) return values[i];
      const double spacing = spacing_at(dtype, values[i]);
      const double steps = kGain * std::clamp((truth[i] - values[i]) / spacing, -2.0, 2.0);
      const std::uint64_t bits = random.bits(i);
      const auto slot = static_cast<double>(((bits | 1U) * draw + (bits >> 32U)) % kDraws);
      return values[i] + sign_of(draw) * spacing * std::floor(steps + (slot + 0.5) / kDraws);
    });
  }
  return stored;
}

void StoredRounding::draw_up_to(Index count) {
  if (moments_.empty()) {
    base_ = kernels_.run(upstream_);
    kernels_.require_well_shaped(views_of(base_.gradients));
    interpolates_ = std::ranges::any_of(
        stored(), [](const Tensor& tensor) { return format_of(tensor.dtype()).is_narrow(); });
    for (const Tensor& gradient : base_.gradients) {
      moments_.emplace_back(gradient.size());
      largest_.push_back(2 * std::max(scale_, quantile(gradient.values(), 1)));
    }
  }
  for (; draws_ < count; ++draws_) {
    const std::vector<Tensor> gradients = kernels_.gradients(
        upstream_,
        {.stored = interpolates_ ? exaggerated(draws_) : perturbed(draws_, kPerturbationGain)});
    for (std::size_t input = 0; input < gradients.size(); ++input) {
      if (gradients[input] == base_.gradients[input]) continue;
      const std::vector<double> before = base_.gradients[input].values();
      const std::vector<double> after = gradients[input].values();
      for (std::size_t i = 0; i < after.size(); ++i) {
        const double change = after[i] - before[i];
        Moments& moments = moments_[input][i];
        moments = {moments.sum + change, moments.signed_sum + sign_of(draws_) * change,
                   moments.squares + change * change};
      }
    }
  }
}

std::vector<double> StoredRounding::spreads(int input) const {
  std::vector<double> spreads;
  spreads.reserve(moments_[input].size());
  for (const Moments& moments : moments_[input])
    spreads.push_back(std::isfinite(moments.squares)
                          ? std::sqrt(moments.squares / static_cast<double>(draws_))
                          : kPerturbationGain * overflow(input));
  return spreads;
}

std::optional<Effect> StoredRounding::effect(int input, std::span<const WrongElement> wrong,
                                             double typical) {
  // A few draws may all leave a value where it is, which matters if there are few values.
  constexpr Index kMany = Index{1} << 12;
  draw_up_to(std::ssize(kernels_.true_results()) < kMany ? kDraws : 4);
  const Tensor& gradient = base_.gradients[input];
  if (!may_explain(spreads(input), gradient.shape(), wrong) &&
      !(interpolates_ && may_explain(blind_spot(input), gradient.shape(), wrong)))
    return std::nullopt;
  draw_up_to(kDraws);

  Effect effect{{spreads(input)}};
  std::vector<double>& errors = effect.allowance.errors;
  for (double& error : errors) error /= interpolates_ ? 4 : kPerturbationGain;
  std::vector<double> values = gradient.values();
  std::vector<double> changes(values.size());
  if (interpolates_) {
    std::ranges::transform(errors, blind_spot(input), errors.begin(), std::ranges::max);
    // A parabola through the two means and the gradient itself.
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Moments& moments = moments_[input][i];
      if (!std::isfinite(moments.squares)) continue;
      changes[i] = (moments.signed_sum / kGain + moments.sum / (kGain * kGain)) / kDraws;
      values[i] += changes[i];
    }
    effect.allowance.slope =
        root_mean_square(blind_spot(input)) / 4 / std::max(root_mean_square(values), typical);
    effect.corrected.emplace(DType::F64, gradient.shape(), values);
  } else {
    // What an op saves is part of its contract. To compute from its output is the kernel's choice.
    if (base_.saved.empty()) limit_to_stable_loss(errors, gradient, scale_);
    changes = errors;
  }
  const double cost = root_mean_square(changes) / std::max(root_mean_square(values), typical);
  effect.remark = fmt::format(
      "the rounding of the outputs or saved values that the kernel reads {} it {:.2g} of its rms",
      interpolates_ ? "costs" : "may cost", cost);
  if (cost < kPolicy.most_owed_to_rounding) {
    effect.remark += interpolates_ ? ", which was taken out" : ", which was allowed for";
  } else {
    effect.doubt = Reason::RoundedValues;
  }
  return effect;
}

}  // namespace gradcheck::detail
