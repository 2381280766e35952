// All that is known of an element type, as one row of one table. Private.
#pragma once

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <span>
#include <string_view>

#include <gradcheck/core/stored_dtype.hpp>

namespace gradcheck::detail {

struct Format {
  enum class Kind : std::uint8_t { Float, Complex, Signed, Unsigned, Bool };

  /// Kernels compute such values in f32, and round only a few times.
  bool is_narrow() const { return limits.unit_roundoff > kF32Unit; }
  /// Its range is shorter than f32's, so training scales the loss.
  bool needs_loss_scaling() const { return limits.smallest_normal > FLT_MIN; }
  /// The distance between subnormal values.
  double smallest_step() const { return 2 * limits.unit_roundoff * limits.smallest_normal; }

  std::string_view name;
  std::string_view full_name;
  Kind kind;
  int bits;
  /// Those of a complex number's parts. Zeros for an integer.
  FloatFormat limits{};
};

/// Those of DType come first, in its order.
std::span<const Format> formats();

const Format& format_of(DType dtype);
const Format& format_of(StoredDType dtype);

/// spacing_at(), for loops.
inline double spacing_in(const FloatFormat& format, double value) {
  constexpr std::uint64_t kExponent = 0x7ff0'0000'0000'0000U;
  const double size = std::max(std::abs(value), format.smallest_normal);
  return 2 * format.unit_roundoff *
         std::bit_cast<double>(std::bit_cast<std::uint64_t>(size) & kExponent);
}

}  // namespace gradcheck::detail
