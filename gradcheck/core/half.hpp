// The two 16-bit floating-point types, for storage. Arithmetic on them happens in float.
#pragma once

#include <cstdint>

#include <gradcheck/core/host_device.hpp>

namespace gradcheck {

/// IEEE binary16. Conversion rounds once, to the nearest value, with ties to even.
struct Float16 {
  Float16() = default;
  Float16(double value);
  GRADCHECK_HOST_DEVICE operator float() const {
    const std::uint32_t sign = (bits & 0x8000U) << 16U;
    const std::uint32_t rest = bits & 0x7fffU;
    if (rest < 0x400U) return static_cast<float>(rest) * (sign == 0 ? 0x1p-24F : -0x1p-24F);
    // The exponent's bias grows from 15 to 127, and that of an infinity or a NaN stays all ones.
    return __builtin_bit_cast(float,
                              sign | ((rest << 13U) + ((rest < 0x7c00U ? 112U : 224U) << 23U)));
  }

  std::uint16_t bits = 0;
};

/// The upper half of an IEEE binary32. Conversion rounds as Float16's does.
struct BFloat16 {
  BFloat16() = default;
  BFloat16(double value);
  GRADCHECK_HOST_DEVICE operator float() const {
    return __builtin_bit_cast(float, std::uint32_t{bits} << 16U);
  }

  std::uint16_t bits = 0;
};

}  // namespace gradcheck
