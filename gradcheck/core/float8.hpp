// The two 8-bit floating-point types of the Open Compute Project, for storage.
#pragma once

#include <cstdint>

#include <gradcheck/core/half.hpp>

namespace gradcheck {

/// Up to 448, with no infinity. Conversion rounds once, to the nearest value, with ties to even.
/// What is then too large becomes NaN.
struct Float8E4M3 {
  Float8E4M3() = default;
  Float8E4M3(double value);
  /// The same, but what is too large becomes the largest value of its sign, as in CUDA.
  static Float8E4M3 saturated(double value);

  GRADCHECK_HOST_DEVICE operator float() const {
    // In the place of an f16's bits, these stand for 1/256 of the value.
    Float16 half;
    const unsigned rest = bits & 0x7fU;
    half.bits =
        static_cast<std::uint16_t>((bits & 0x80U) << 8U | (rest == 0x7fU ? 0x7e00U : rest << 7U));
    return 256 * static_cast<float>(half);
  }

  std::uint8_t bits = 0;
};

/// The upper half of a Float16: up to 57,344. What is too large becomes infinite.
struct Float8E5M2 {
  Float8E5M2() = default;
  Float8E5M2(double value);
  static Float8E5M2 saturated(double value);

  GRADCHECK_HOST_DEVICE operator float() const {
    Float16 half;
    half.bits = static_cast<std::uint16_t>(unsigned{bits} << 8U);
    return half;
  }

  std::uint8_t bits = 0;
};

}  // namespace gradcheck
