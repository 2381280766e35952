#include <algorithm>
#include <cmath>

#include <gradcheck/engine/error_model.hpp>
#include <gradcheck/engine/statistics.hpp>

namespace gradcheck::detail {
namespace {

// Budgets in roundings, beside kWideElement. A 16-bit kernel computes in f32 and rounds a few
// times.
constexpr double kWideBias = 16;
constexpr double kNarrowElement = 8;
constexpr double kNarrowBias = 1.5;
// What differences in double can resolve.
constexpr double kPlainF64 = 1e-9;

}  // namespace

ErrorModel::ErrorModel(DType dtype, double arithmetic_unit, const GradientCheckConfig& config)
    : format_(float_format(dtype)) {
  const double unit = std::max(format_.unit_roundoff, arithmetic_unit);
  const double least = config.strict_f64 ? 0 : kPlainF64;
  const bool narrow = unit > kF32Unit;
  rule_ = {.factor = config.budget_scale,
           .is_fixed = config.rtol || config.atol,
           .rtol = config.rtol.value_or(0),
           .atol = config.atol.value_or(0),
           .smallest_normal = format_.smallest_normal,
           .unit = unit,
           .element_unit = std::max(least, (narrow ? kNarrowElement : kWideElement) * unit)};
  bias_unit_ = std::max(least, (narrow ? kNarrowBias : kWideBias) * unit);
}

void ErrorModel::set_scale(TensorScale scale) {
  scale_ = std::move(scale);
  usual_output_rounding_ =
      std::max(quantile(scale_.output_rounding, 0.5), quantile(scale_.output_rounding, 0.9) / 2);
  rule_.condition = scale_.condition;
  rule_.term_count = scale_.term_count;
  rule_.output_roundings = scale_.output_rounding.data();
  set_typical(scale_.typical);
}

void ErrorModel::allow(const Executor& executor, const Allowance& allowance) {
  allowed_slope_ = allowance.slope;
  if (allowance.errors.empty()) return;
  std::vector<double> roundings = scale_.output_rounding.download();
  roundings.resize(allowance.errors.size());
  for (std::size_t i = 0; i < roundings.size(); ++i)
    roundings[i] = std::max(roundings[i], allowance.errors[i] / rule_.element_unit);
  TensorScale scale = scale_;
  scale.output_rounding = executor.upload(std::move(roundings));
  set_scale(std::move(scale));
}

void ErrorModel::set_typical(double typical) {
  rule_.typical = scale_.typical = typical;
  rule_.is_swamped = rule_.factor * rule_.element_unit * usual_output_rounding_ > typical / 4;
  // A gradient that is far smaller than its outputs suggest is what is left of terms that cancel,
  // as in a norm over two elements. The truth does not show how large those are. A 16-bit kernel
  // sums them in f32.
  const bool cancels = scale_.term_count > 1 && usual_output_rounding_ > 16 * typical;
  rule_.output_rounding_doubt = cancels && rule_.unit <= kF32Unit ? 256 : 1;
}

double ErrorModel::relative_budget() const {
  if (!rule_.is_fixed) return rule_.factor * std::max(rule_.element_unit, rule_.accumulation(1));
  const double absolute = rule_.atol == 0 ? 0 : rule_.atol / scale_.typical;
  return std::max(rule_.factor * (rule_.rtol + absolute), 0x1p-48);
}

std::optional<double> ErrorModel::bias_budget(Index term_count) const {
  if (rule_.is_fixed) return std::nullopt;
  const double from_inputs = kWideBias * rule_.accumulator_unit() * scale_.condition;
  return rule_.factor *
         std::hypot(std::max({bias_unit_, rule_.accumulation(term_count) / 2, from_inputs}),
                    allowed_slope_);
}

bool ErrorModel::needs_real() const { return relative_budget() < kPlainF64 / 100; }

}  // namespace gradcheck::detail
