#include <algorithm>
#include <cmath>

#include <gradcheck/core/elements.hpp>
#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/suite/stored_rounding.hpp>

namespace gradcheck::detail {
namespace {

constexpr Index kDraws = 16;
// How many times its error a stored value is moved by. More would leave the range in which the
// kernel is nearly linear in it.
constexpr double kGain = 3;

// Moves are this much larger than what they stand for, so that a kernel whose result varies by
// itself gains little by that.
constexpr double kShakeGain = 8;

// In steps of f32: what the error model allows a stored value, as a sum along the longest axis.
double steps_to_shake(const Signature& signature) {
  Index longest = 0;
  for (const Slot& input : signature.inputs) {
    for (const Index extent : input.shape.extents()) longest = std::max(longest, extent);
  }
  return std::max(32.0, std::ceil(3 * std::sqrt(static_cast<double>(longest))));
}

double sign_of(Index draw) { return draw % 2 == 0 ? 1 : -1; }

}  // namespace

std::vector<Tensor> StoredRounding::stored() const {
  std::vector<Tensor> stored = base_.outputs;
  stored.insert(stored.end(), base_.saved.begin(), base_.saved.end());
  return stored;
}

std::vector<Tensor> StoredRounding::shaken(Index draw) const {
  const double steps = kShakeGain * steps_to_shake(kernels_.signature());
  std::vector<Tensor> stored = this->stored();
  for (Index k = 0; k < std::ssize(stored); ++k) {
    if (stored[k].dtype() != DType::F32) continue;
    const Random random = random_.stream(k).stream(draw);
    const std::vector<double> values = stored[k].values();
    stored[k] = tabulate(DType::F32, stored[k].shape(), [&](Index i) {
      if (values[i] == 0 || !std::isfinite(values[i])) return values[i];
      return values[i] + random.sign(i) * steps * spacing_at(DType::F32, values[i]);
    });
  }
  return stored;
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
    kernels_.require_well_shaped(base_.gradients);
    interpolates_ = std::ranges::any_of(stored(), [](const Tensor& tensor) {
      return tensor.dtype() == DType::F16 || tensor.dtype() == DType::BF16;
    });
    for (const Tensor& gradient : base_.gradients) moments_.emplace_back(gradient.size());
  }
  for (; draws_ < count; ++draws_) {
    const std::vector<Tensor> gradients = kernels_.gradients(
        upstream_, {.stored = interpolates_ ? exaggerated(draws_) : shaken(draws_)});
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

bool StoredRounding::may_explain(int input, const Judgement& judgement) {
  // A few draws may all leave a value where it is, which matters if there are few values.
  constexpr Index kMany = Index{1} << 12;
  draw_up_to(std::ssize(kernels_.true_results()) < kMany ? kDraws : 4);
  const std::vector<Moments>& moments = moments_[input];
  if (!judgement.fault || judgement.fault->count == 0 || judgement.fault->worst.empty())
    return std::ranges::any_of(moments, [](const Moments& each) { return each.squares > 0; });
  return std::ranges::any_of(judgement.fault->worst, [&](const WrongElement& wrong) {
    const Index i = base_.gradients[input].shape().position(wrong.coordinates);
    return std::sqrt(moments[i].squares / static_cast<double>(draws_)) >
           std::abs(wrong.actual - wrong.expected) / 2;
  });
}

// A parabola through the two means and the gradient itself.
StoredRounding::Correction StoredRounding::corrected(int input) {
  draw_up_to(kDraws);
  std::vector<double> values = base_.gradients[input].values();
  std::vector<double> changes(values.size());
  Correction correction{{}, std::vector<double>(values.size())};
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Moments& moments = moments_[input][i];
    if (!std::isfinite(moments.squares)) continue;
    const double spread = std::sqrt(moments.squares / kDraws);
    if (!interpolates_) {
      correction.error[i] = changes[i] = spread / kShakeGain;
      continue;
    }
    const double change = (moments.signed_sum / kGain + moments.sum / (kGain * kGain)) / kDraws;
    values[i] += change;
    correction.error[i] = spread / 4;
    changes[i] = change;
  }
  correction.size = root_mean_square(changes);
  correction.is_interpolated = interpolates_;
  correction.gradient = Tensor(DType::F64, base_.gradients[input].shape(), values);
  return correction;
}

}  // namespace gradcheck::detail
