#include <algorithm>
#include <cmath>
#include <ostream>

#include <gradcheck/core/format.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck {

using detail::Format;
using detail::format_of;

std::vector<DType> float_dtypes() { return {DType::F64, DType::F32, DType::F16, DType::BF16}; }

std::vector<DType> float8_dtypes() { return {DType::F8E4M3, DType::F8E5M2}; }

std::vector<DType> complex_dtypes() { return {DType::C128, DType::C64}; }

bool is_float(DType dtype) { return format_of(dtype).kind == Format::Kind::Float; }
bool is_complex(DType dtype) { return format_of(dtype).kind == Format::Kind::Complex; }

DType real_dtype(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::C128 ? DType::F64 : DType::F32;
}

std::size_t size_of(DType dtype) { return format_of(dtype).bits / 8; }

std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << to_string(dtype); }

FloatFormat float_format(DType dtype) {
  if (!is_float(dtype))
    detail::throw_error("expected a floating-point dtype, got {}", to_string(dtype));
  return format_of(dtype).limits;
}

double detail::spacing_at(DType dtype, double value) {
  return spacing_in(float_format(dtype), value);
}

double round_to(DType dtype, double value) {
  return dispatch_any_float(
      dtype, [&](auto zero) { return static_cast<double>(static_cast<decltype(zero)>(value)); });
}

}  // namespace gradcheck
