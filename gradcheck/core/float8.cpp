#include <algorithm>
#include <cmath>

#include <gradcheck/core/float8.hpp>
#include <gradcheck/core/format.hpp>

namespace gradcheck {
namespace {

// With ties to even, and no largest value.
double nearest(DType dtype, double value) {
  if (!std::isfinite(value)) return value;
  const double step = detail::spacing_at(dtype, value);
  return std::nearbyint(value / step) * step;
}

double clamped(DType dtype, double value) {
  const double largest = float_format(dtype).largest;
  return std::clamp(value, -largest, largest);
}

}  // namespace

Float8E4M3::Float8E4M3(double value) {
  const double size = std::abs(nearest(DType::F8E4M3, value));
  const unsigned rest = size <= float_format(DType::F8E4M3).largest
                            ? unsigned{Float16(size / 256).bits} >> 7U
                            : 0x7fU;
  bits = static_cast<std::uint8_t>((std::signbit(value) ? 0x80U : 0U) | rest);
}

Float8E4M3 Float8E4M3::saturated(double value) { return clamped(DType::F8E4M3, value); }

Float8E5M2::Float8E5M2(double value)
    : bits(static_cast<std::uint8_t>(Float16(nearest(DType::F8E5M2, value)).bits >> 8U)) {}

Float8E5M2 Float8E5M2::saturated(double value) { return clamped(DType::F8E5M2, value); }

}  // namespace gradcheck
