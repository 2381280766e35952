// The two 16-bit floating-point types, for storage. Arithmetic on them happens in float.
#pragma once

#include <cstdint>

namespace gradcheck {

/// IEEE binary16. Conversion rounds once, to the nearest value, with ties to even.
struct Float16 {
  Float16() = default;
  Float16(double value);
  operator float() const;

  std::uint16_t bits = 0;
};

/// The upper half of an IEEE binary32. Conversion rounds as Float16's does.
struct BFloat16 {
  BFloat16() = default;
  BFloat16(double value);
  operator float() const;

  std::uint16_t bits = 0;
};

}  // namespace gradcheck
