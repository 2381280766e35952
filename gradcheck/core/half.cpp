#include <bit>
#include <cmath>

#include <Eigen/Core>

#include <gradcheck/core/half.hpp>

namespace gradcheck {
namespace {

// Rounding to odd on the way through float keeps the second rounding from going the wrong way.
float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  auto bits = std::bit_cast<std::uint32_t>(nearest);
  if (nearest == value || !std::isfinite(nearest)) return nearest;
  bits -= static_cast<std::uint32_t>(std::abs(nearest) > std::abs(value));
  return std::bit_cast<float>(bits | 1U);
}

}  // namespace

using Eigen::numext::bit_cast;

Float16::Float16(double value) : bits(bit_cast<std::uint16_t>(Eigen::half(round_to_odd(value)))) {}

BFloat16::BFloat16(double value)
    : bits(bit_cast<std::uint16_t>(Eigen::bfloat16(round_to_odd(value)))) {}

}  // namespace gradcheck
