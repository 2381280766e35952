#include <algorithm>
#include <cfloat>
#include <cmath>
#include <ostream>

#include <gradcheck/core/dtype.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck {

std::vector<DType> float_dtypes() { return {DType::F64, DType::F32, DType::F16, DType::BF16}; }

std::vector<DType> complex_dtypes() { return {DType::C128, DType::C64}; }

bool is_float(DType dtype) { return dtype <= DType::BF16; }
bool is_complex(DType dtype) { return dtype >= DType::C128; }

DType real_dtype(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::C128 ? DType::F64 : DType::F32;
}

std::size_t size_of(DType dtype) {
  return dispatch(real_dtype(dtype), [](auto zero) { return sizeof(zero); }) *
         (is_complex(dtype) ? 2 : 1);
}

std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << to_string(dtype); }

FloatFormat float_format(DType dtype) {
  if (dtype == DType::F64) return {detail::kF64Unit, DBL_MIN, DBL_MAX};
  if (dtype == DType::F32) return {detail::kF32Unit, FLT_MIN, FLT_MAX};
  if (dtype == DType::F16) return {0x1p-11, 0x1p-14, 65504};
  if (dtype == DType::BF16) return {0x1p-8, FLT_MIN, 0x1.fep127};
  detail::throw_error("expected a floating-point dtype, got {}", to_string(dtype));
}

double detail::spacing_at(DType dtype, double value) {
  const FloatFormat format = float_format(dtype);
  return std::ldexp(2 * format.unit_roundoff,
                    std::ilogb(std::max(std::abs(value), format.smallest_normal)));
}

double round_to(DType dtype, double value) {
  return dispatch_float(
      dtype, [&](auto zero) { return static_cast<double>(static_cast<decltype(zero)>(value)); });
}

}  // namespace gradcheck
