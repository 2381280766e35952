#include <algorithm>

#include <gradcheck/core/statistics.hpp>
#include <gradcheck/engine/error_model.hpp>

namespace gradcheck::detail {
namespace {

constexpr double kF32Unit = 0x1p-24;
// Budgets in roundings. A 16-bit kernel computes in f32 and rounds a few times; a wide one rounds
// at every operation.
constexpr double kWideElement = 64;
constexpr double kWideBias = 16;
constexpr double kNarrowElement = 8;
constexpr double kNarrowBias = 1.5;
// What differences in double can resolve.
constexpr double kPlainF64 = 1e-9;

}  // namespace

ErrorModel::ErrorModel(DType dtype, double arithmetic_unit, const GradientCheckConfig& config)
    : config_(config),
      format_(float_format(dtype)),
      unit_(std::max(format_.unit_roundoff, arithmetic_unit)) {
  const double least = config.strict_f64 ? 0 : kPlainF64;
  const bool narrow = unit_ > kF32Unit;
  element_unit_ = std::max(least, (narrow ? kNarrowElement : kWideElement) * unit_);
  bias_unit_ = std::max(least, (narrow ? kNarrowBias : kWideBias) * unit_);
}

void ErrorModel::set_scale(TensorScale scale) {
  scale_ = std::move(scale);
  median_output_rounding_ = quantile(scale_.output_rounding, 0.5);
  set_typical(scale_.typical);
}

void ErrorModel::set_typical(double typical) {
  scale_.typical = typical;
  is_swamped_ = config_.budget_scale * element_unit_ * median_output_rounding_ > typical / 4;
}

// The relative error of a sum in the accumulator's precision.
double ErrorModel::accumulation(Index term_count) const {
  const auto terms = static_cast<double>(std::max(term_count, scale_.term_count));
  return 4 * std::sqrt(terms) * std::min(unit_, kF32Unit);
}

double ErrorModel::output_rounding(Index element) const {
  return scale_.output_rounding.empty() ? 0 : scale_.output_rounding[element];
}

Budget ErrorModel::budget(Index element, const Estimate& truth, double sensitivity) const {
  const double factor = config_.budget_scale;
  if (config_.rtol || config_.atol) {
    const double fixed =
        config_.atol.value_or(0) + config_.rtol.value_or(0) * std::abs(truth.value);
    return {factor * fixed, factor * fixed};
  }
  const double size =
      std::max({std::abs(truth.value), format_.smallest_normal, truth.terms, scale_.typical});
  const double plain = std::max(element_unit_, accumulation(truth.term_count)) * size;
  const double from_output = element_unit_ * output_rounding(element);

  sensitivity = std::max(sensitivity, scale_.condition * scale_.typical);
  double from_inputs = kWideElement * std::min(unit_, kF32Unit) * sensitivity;
  if (unit_ > kF32Unit) {
    // A 16-bit kernel reads its inputs exactly, so little of their conditioning is excused.
    const double most = 4 * std::max(size, output_rounding(element));
    from_inputs = std::max(from_inputs, element_unit_ * std::min(sensitivity, most));
  }

  // An excuse as large as the gradient is no evidence that the gradient is right.
  const double believable = size / 4 / factor;
  const double conclusive =
      std::max({plain, is_swamped_ ? std::min(from_output, believable) : from_output,
                std::min(from_inputs, believable)});
  return {factor * conclusive,
          factor * std::max({plain, output_rounding_doubt() * from_output, from_inputs})};
}

// A gradient that is far smaller than its outputs suggest is what is left of terms that cancel, as
// in a norm over two elements. The truth does not show how large those are. A 16-bit kernel sums
// them in f32.
double ErrorModel::output_rounding_doubt() const {
  const bool cancels = scale_.term_count > 1 && median_output_rounding_ > 16 * scale_.typical;
  return cancels && unit_ <= kF32Unit ? 256 : 1;
}

double ErrorModel::relative_budget() const {
  if (!config_.rtol && !config_.atol)
    return config_.budget_scale * std::max(element_unit_, accumulation(1));
  const double fixed = config_.rtol.value_or(0) + config_.atol.value_or(0) / scale_.typical;
  return std::max(config_.budget_scale * fixed, 0x1p-48);
}

std::optional<double> ErrorModel::bias_budget(Index term_count) const {
  if (config_.rtol || config_.atol) return std::nullopt;
  const double from_inputs = kWideBias * std::min(unit_, kF32Unit) * scale_.condition;
  return config_.budget_scale * std::max({bias_unit_, accumulation(term_count) / 2, from_inputs});
}

bool ErrorModel::needs_real() const { return relative_budget() < kPlainF64 / 100; }

}  // namespace gradcheck::detail
