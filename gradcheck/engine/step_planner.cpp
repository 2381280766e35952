#include <algorithm>
#include <array>
#include <cmath>

#include <gradcheck/engine/step_planner.hpp>

namespace gradcheck::detail {
namespace {

/// What the choice of steps needs to know about a direction. Lengths are multiples of it.
struct Extent {
  Extent(std::span<const Move> weights, const Variable& x, std::span<const double> hint) {
    for (const auto& [i, weight] : weights) {
      const double length = std::abs(weight);
      const double magnitude = std::isfinite(x.values[i]) ? std::abs(x.values[i]) : 0;
      norm += weight * weight;
      largest_weight = std::max(largest_weight, length);
      largest_value = std::max(largest_value, magnitude);
      input_rounding += (magnitude * hint[i]) * (magnitude * hint[i]);
      reach = std::min(reach, std::max(x.reach(i), 1.0) / length);
      room_ahead = std::min(room_ahead, x.room(i, weight) / length);
      room_behind = std::min(room_behind, x.room(i, -weight) / length);
    }
    norm = std::sqrt(norm);
    input_rounding = std::sqrt(input_rounding);
  }

  double norm = 0;
  double largest_weight = 0;
  double largest_value = 0;
  /// How much the weighted outputs move when each input moves by all of itself.
  double input_rounding = 0;
  double reach = HUGE_VAL;
  double room_ahead = HUGE_VAL;
  double room_behind = HUGE_VAL;
};

// Steps that are powers of two move a value exactly.
double power_of_two_below(double value) {
  return value > 0 && std::isfinite(value) ? std::ldexp(1.0, std::ilogb(value)) : 0;
}

void apply_stencil(const GradientCheckConfig& config, Ladder::Plan& plan) {
  const Stencil stencil =
      config.stencil == Stencil::Automatic && config.step ? Stencil::Central2 : config.stencil;
  constexpr std::array<std::int8_t, 7> kRungs{0, 1, 1, 1, 2, 3, 0};  // In the order of Stencil.
  plan.fixed_rungs = kRungs.at(static_cast<std::size_t>(stencil));
  if (stencil == Stencil::Forward || stencil == Stencil::Backward) plan.side = 1;
  if (stencil == Stencil::Extrapolated) plan.least_rungs = 3;
  if (config.step || plan.fixed_rungs > 0) plan.most_runs = 1;
}

}  // namespace

StepPlanner::StepPlanner(const Variable& variable, const GradientCheckConfig& config,
                         const Survey& survey, const Blocks& blocks, std::span<const double> hint)
    : variable_(variable),
      config_(config),
      longest_step_(survey.longest_step),
      hint_(hint),
      total_noise_(blocks.count() + 1),
      largest_noise_(blocks.count() + 1) {
  for (Index j = 0; j < std::ssize(survey.noise); ++j) {
    const Index block = blocks.block_of_output(j);
    total_noise_[block] += survey.noise[j] * survey.noise[j];
    largest_noise_[block] = std::max(largest_noise_[block], survey.noise[j]);
  }
  for (double& noise : total_noise_) noise = std::sqrt(noise);
}

Ladder::Plan StepPlanner::plan(Index block, std::span<const Move> weights, const Accuracy& accuracy,
                               Method method) const {
  const bool real = method.real;
  const Extent extent(weights, variable_, hint_);
  const double noise_unit = real ? kRealNoise : 1;
  // The hint may be wrong, so a lone element is taken to have at least a typical gradient.
  const double lone_rounding = weights.size() == 1 ? extent.largest_value * accuracy.typical : 0;
  const double input_noise = 0x1p-53 * std::max(extent.input_rounding, lone_rounding);

  Ladder::Plan plan;
  // A group's sum carries the kernel's rounding of each member, so it can be coarser.
  plan.accepted_error = accuracy.relative * accuracy.typical *
                        (weights.size() == 1 ? 1 : std::clamp(extent.norm / 2, 4.0, 8.0));
  plan.accepted_relative_error = accuracy.relative / 2;
  // An output that did not move may have absorbed its change.
  plan.least_noise = noise_unit * (largest_noise_[block] + input_noise);

  const double noise = noise_unit * total_noise_[block] + plan.least_noise;
  // Among a million blocks, some have several times the usual noise.
  const double shortest = 16 * noise / plan.accepted_error;
  // A margin over the shortest step allows for noise that the survey missed.
  const double own = std::min(extent.largest_value, variable_.typical) / extent.largest_weight;
  double step = real ? std::max(0x1p20 * shortest, 0x1p-80 * own)
                     : std::clamp(0x1p-30 * own, shortest, 0x1p14 * shortest);
  if (step == 0) step = (real ? 0x1p-80 : 0x1p-30) * variable_.typical;
  const auto fixed_step = method.as_configured ? config_.step : std::nullopt;

  double room = std::min(extent.room_ahead, extent.room_behind);
  const double wider = std::max(extent.room_ahead, extent.room_behind);
  if (room < 16 * fixed_step.value_or(step) && wider > 16 * room) {
    plan.side = extent.room_ahead == wider ? 1 : -1;
  }
  if (accuracy.careful) plan.least_rungs = 2;
  if (real) plan.most_runs = 2;
  if (method.as_configured) apply_stencil(config_, plan);
  if (plan.side != 0) room = plan.side > 0 ? extent.room_ahead : extent.room_behind;

  plan.longest_step = std::min(room / 2, fixed_step ? HUGE_VAL : longest_step_ * extent.reach);
  plan.first_step = fixed_step ? std::min(*fixed_step, plan.longest_step / 8)
                               : power_of_two_below(std::min(step, plan.longest_step / 8));
  // At a point of odd symmetry one long step would show no curvature.
  if (plan.first_step * extent.largest_weight > 0x1p-16 * variable_.typical) {
    plan.least_rungs = std::max<std::int8_t>(plan.least_rungs, 2);
  }
  return plan;
}

}  // namespace gradcheck::detail
