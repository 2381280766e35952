#include <algorithm>
#include <array>
#include <cmath>

#include <gradcheck/engine/truth/step_planner.hpp>

namespace gradcheck::detail {
namespace {

void apply_stencil(const GradientCheckConfig& config, Extrapolation::Plan& plan) {
  const Stencil stencil =
      config.stencil == Stencil::Automatic && config.step ? Stencil::Central2 : config.stencil;
  constexpr std::array<std::int8_t, 7> kRows{0, 1, 1, 1, 2, 3, 0};  // In the order of Stencil.
  plan.fixed_rows = kRows.at(static_cast<std::size_t>(stencil));
  if (stencil == Stencil::Forward || stencil == Stencil::Backward) plan.side = 1;
  if (stencil == Stencil::Extrapolated) plan.least_rows = 3;
  if (config.step || plan.fixed_rows > 0) plan.most_runs = 1;
}

}  // namespace

double power_of_two_below(double value) {
  return value > 0 && std::isfinite(value) ? std::ldexp(1.0, std::ilogb(value)) : 0;
}

StepPlanner::StepPlanner(const Variable& variable, double unit, const GradientCheckConfig& config,
                         const Survey& survey)
    : typical_value_(variable.coordinates.typical),
      unit_(unit),
      absorbs_(unit > kF64Unit || survey.is_noisy()),
      config_(config),
      longest_step_(survey.longest_step) {}

Extrapolation::Plan StepPlanner::plan(const pass::Total& noises, const pass::Extent& extent,
                                      const Accuracy& accuracy, Method method) const {
  if (extent.members == 0) return {};
  const bool real = method.real;
  const double noise_unit = real ? kRealNoise : 1;
  // The kernel may be wrong, so a lone element is taken to have at least a typical gradient.
  const double lone_rounding = extent.members == 1 ? extent.largest_value * accuracy.typical : 0;
  const double input_noise =
      unit_ * std::max(std::sqrt(extent.squared_input_rounding), lone_rounding);

  Extrapolation::Plan plan;
  // A group's sum carries the kernel's rounding of each member, so it can be coarser.
  plan.accepted_error =
      accuracy.relative * accuracy.typical *
      (extent.members == 1 ? 1 : std::clamp(std::sqrt(extent.squared_norm) / 2, 4.0, 8.0));
  plan.accepted_relative_error = accuracy.relative / 2;
  // An output that did not move may have absorbed its change. In a narrow kernel most do,
  // and so do all that depend on an f32 statistic.
  const double absorbed = absorbs_ ? std::sqrt(noises.sum) / 2 : 0;
  plan.least_noise = noise_unit * (std::max(noises.largest, absorbed) + input_noise);

  const double noise = noise_unit * std::sqrt(noises.sum) + plan.least_noise;
  // Among a million blocks, some have several times the usual noise.
  const double shortest = 16 * noise / plan.accepted_error;
  // A margin over the shortest step allows for noise that the survey missed. At zero it also steps
  // over a narrow branch for that special value.
  const double size = extent.largest_value == 0 && !real ? typical_value_ : extent.largest_value;
  const double own = std::min(size, typical_value_) / extent.largest_weight;
  double step = real ? std::max(0x1p20 * shortest, 0x1p-80 * own)
                     : std::clamp(0x1p-30 * own, shortest, 0x1p14 * shortest);
  if (step == 0) step = (real ? 0x1p-80 : 0x1p-30) * typical_value_;
  const auto fixed_step = method.as_configured ? config_.step : std::nullopt;

  double room = std::min(extent.room_ahead, extent.room_behind);
  const double wider = std::max(extent.room_ahead, extent.room_behind);
  if (room < 16 * fixed_step.value_or(step) && wider > 16 * room) {
    plan.side = extent.room_ahead == wider ? 1 : -1;
  }
  if (accuracy.careful) plan.least_rows = 2;
  if (real) plan.most_runs = 2;
  if (method.as_configured) apply_stencil(config_, plan);
  if (plan.side != 0) room = plan.side > 0 ? extent.room_ahead : extent.room_behind;

  plan.longest_step = std::min(room / 2, fixed_step ? HUGE_VAL : longest_step_ * extent.reach);
  plan.first_step = fixed_step ? std::min(*fixed_step, plan.longest_step / 8)
                               : power_of_two_below(std::min(step, plan.longest_step / 8));
  // At a point of odd symmetry one long step would show no curvature.
  if (plan.first_step * extent.largest_weight > 0x1p-16 * typical_value_) {
    plan.least_rows = std::max<std::int8_t>(plan.least_rows, 2);
  }
  return plan;
}

}  // namespace gradcheck::detail
