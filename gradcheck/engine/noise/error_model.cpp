#include <algorithm>
#include <cmath>

#include <gradcheck/engine/noise/error_model.hpp>
#include <gradcheck/engine/statistics.hpp>

namespace gradcheck::detail {

ErrorModel::ErrorModel(DType dtype, const Computation& computation,
                       const GradientCheckConfig& config, Index size)
    : format_(float_format(dtype)), is_quantised_(computation.is_quantised) {
  // An 8-bit result is computed in 16 bits or more, and rounded once.
  const double working = std::max(std::min(format_.unit_roundoff, kBF16Unit), computation.unit);
  const double last = format_.unit_roundoff > kBF16Unit ? format_.unit_roundoff : 0;
  const double least = config.strict_f64 ? 0 : kPolicy.f64_floor;
  const bool narrow = working > kF32Unit;
  const double widening = std::clamp(config.budget_scale, 1.0, 1 / kPolicy.coarsest_resolution);
  rule_ = {.factor = config.budget_scale,
           .is_fixed = config.rtol || config.atol,
           .rtol = config.rtol.value_or(0),
           .atol = config.atol.value_or(0),
           .smallest_normal = format_.smallest_normal,
           .unit = std::max(working, last),
           .element_unit =
               std::max(least, (narrow ? kPolicy.narrow_budget : kPolicy.wide_budget) * working) +
               (computation.is_stochastic ? 2 : 1) * last,
           .believable_share = kPolicy.believable_share * widening};
  bias_unit_ = computation.bias.value_or(
                   std::max(least, (narrow ? kPolicy.narrow_bias : kPolicy.wide_bias) * working)) +
               (computation.is_mean ? 0 : last);

  double coarsest = kPolicy.coarsest_resolution;
  if (computation.is_quantised) {
    // What all elements share then shows at the usual resolution.
    coarsest *= std::sqrt(static_cast<double>(size));
  } else if (last > 0) {
    coarsest = std::max(coarsest, kPolicy.float8_resolution * rule_.element_unit);
  }
  coarsest_resolution_ = rule_.is_fixed ? 1 : widening * coarsest;
}

void ErrorModel::set_scale(TensorScale scale) {
  scale_ = std::move(scale);
  usual_output_rounding_ =
      std::max(quantile(scale_.output_rounding, 0.5), quantile(scale_.output_rounding, 0.9) / 2);
  unmeasured_rounding_ = usual_output_rounding_;
  rule_.condition = scale_.condition;
  rule_.term_count = scale_.term_count;
  rule_.output_roundings = scale_.output_rounding.data();
  set_typical(scale_.typical);
}

void ErrorModel::allow(const Executor& executor, const Allowance& allowance) {
  allowance_ = allowance;
  if (allowance.errors.empty()) return;
  std::vector<double> roundings = scale_.output_rounding.download();
  roundings.resize(allowance.errors.size());
  for (std::size_t i = 0; i < roundings.size(); ++i)
    roundings[i] = std::max(roundings[i], allowance.errors[i] / rule_.element_unit);
  TensorScale scale = scale_;
  scale.output_rounding = executor.upload(std::move(roundings));
  // What was measured needs no doubt on top.
  const double unmeasured = usual_output_rounding_;
  set_scale(std::move(scale));
  unmeasured_rounding_ = unmeasured;
  set_typical(scale_.typical);
}

void ErrorModel::set_typical(double typical, bool truth_is_zero) {
  rule_.typical = scale_.typical = typical;
  rule_.truth_is_zero = truth_is_zero;
  rule_.output_rounding_dominates = rule_.factor * rule_.element_unit * usual_output_rounding_ >
                                    kPolicy.believable_share * typical;
  const bool cancels = truth_is_zero || (scale_.term_count > 1 &&
                                         unmeasured_rounding_ > kPolicy.cancelled_ratio * typical);
  // A narrow kernel sums such terms in f32.
  rule_.cancelled_doubt = cancels && !rule_.is_narrow() ? kPolicy.cancelled_doubt : 1;
}

double ErrorModel::relative_budget() const {
  if (!rule_.is_fixed) return rule_.factor * std::max(rule_.element_unit, rule_.accumulation(1));
  const double absolute = rule_.atol == 0 ? 0 : rule_.atol / scale_.typical;
  return std::max(rule_.factor * (rule_.rtol + absolute), 0x1p-48);
}

std::optional<double> ErrorModel::bias_budget(Index term_count) const {
  if (rule_.is_fixed || std::isinf(bias_unit_)) return std::nullopt;
  const double from_inputs = kPolicy.wide_bias * rule_.accumulator_unit() * scale_.condition;
  return rule_.factor *
         std::hypot(std::max({bias_unit_, rule_.accumulation(term_count) / 2, from_inputs}),
                    allowance_.slope);
}

bool ErrorModel::needs_real() const { return relative_budget() < kPolicy.f64_floor / 100; }

}  // namespace gradcheck::detail
