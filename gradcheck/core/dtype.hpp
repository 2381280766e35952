// Element types, and the step from a run-time dtype to a C++ type.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include <gradcheck/core/error.hpp>
#include <gradcheck/core/float8.hpp>

// CUDA's narrow types, so that views give pointers to them without its headers here.
struct __half;         // NOLINT(bugprone-reserved-identifier)
struct __nv_bfloat16;  // NOLINT(bugprone-reserved-identifier)
struct __nv_fp8_e4m3;  // NOLINT(bugprone-reserved-identifier)
struct __nv_fp8_e5m2;  // NOLINT(bugprone-reserved-identifier)

namespace gradcheck {

enum class DType : std::uint8_t {
  F64,
  F32,
  F16,
  BF16,
  I64,
  I32,
  I16,
  I8,
  U8,
  Bool,
  C128,
  C64,
  F8E4M3,
  F8E5M2
};

/// f64, f32, f16 and bf16.
std::vector<DType> float_dtypes();

/// f8_e4m3 and f8_e5m2.
std::vector<DType> float8_dtypes();

/// c128 and c64.
std::vector<DType> complex_dtypes();

/// False for a complex dtype.
bool is_float(DType dtype);
bool is_complex(DType dtype);
/// The dtype of a complex number's two parts. Any other dtype is its own.
DType real_dtype(DType dtype);

/// Bytes per element.
std::size_t size_of(DType dtype);

/// "f32", "bf16", "c64", "i64", "bool".
std::string to_string(DType dtype);
std::ostream& operator<<(std::ostream& stream, DType dtype);

/// The inverse of to_string. Also reads names such as "F32", "float32", "fp32" and "bfloat16".
DType parse_dtype(std::string_view name);

/// The limits of a floating-point dtype.
struct FloatFormat {
  /// Above this, a right kernel's result may overflow.
  double safely_below_largest() const { return largest / 16 * 15; }

  double unit_roundoff;  ///< Half the spacing at 1: 2^-24 for f32.
  double smallest_normal;
  double largest;
};
FloatFormat float_format(DType dtype);

/// The nearest value that a floating-point dtype holds.
double round_to(DType dtype, double value);

namespace detail {
inline constexpr double kF64Unit = 0x1p-53;
inline constexpr double kF32Unit = 0x1p-24;
inline constexpr double kBF16Unit = 0x1p-8;

/// The distance between the values of a floating-point dtype, above the magnitude of `value`.
double spacing_at(DType dtype, double value);
}  // namespace detail

/// Maps a C++ type to its dtype. Specialise it to read views as a narrow type of your own.
template <class T>
struct DTypeOf;

template <DType dtype>
struct DTypeConstant {
  static constexpr DType value = dtype;
};

// clang-format off
template <> struct DTypeOf<double> : DTypeConstant<DType::F64> {};
template <> struct DTypeOf<float> : DTypeConstant<DType::F32> {};
template <> struct DTypeOf<Float16> : DTypeConstant<DType::F16> {};
template <> struct DTypeOf<BFloat16> : DTypeConstant<DType::BF16> {};
template <> struct DTypeOf<__half> : DTypeConstant<DType::F16> {};
template <> struct DTypeOf<__nv_bfloat16> : DTypeConstant<DType::BF16> {};
template <> struct DTypeOf<Float8E4M3> : DTypeConstant<DType::F8E4M3> {};
template <> struct DTypeOf<Float8E5M2> : DTypeConstant<DType::F8E5M2> {};
template <> struct DTypeOf<__nv_fp8_e4m3> : DTypeConstant<DType::F8E4M3> {};
template <> struct DTypeOf<__nv_fp8_e5m2> : DTypeConstant<DType::F8E5M2> {};
template <> struct DTypeOf<std::int64_t> : DTypeConstant<DType::I64> {};
template <> struct DTypeOf<std::int32_t> : DTypeConstant<DType::I32> {};
template <> struct DTypeOf<std::int16_t> : DTypeConstant<DType::I16> {};
template <> struct DTypeOf<std::int8_t> : DTypeConstant<DType::I8> {};
template <> struct DTypeOf<std::uint8_t> : DTypeConstant<DType::U8> {};
template <> struct DTypeOf<bool> : DTypeConstant<DType::Bool> {};
template <> struct DTypeOf<std::complex<double>> : DTypeConstant<DType::C128> {};
template <> struct DTypeOf<std::complex<float>> : DTypeConstant<DType::C64> {};
// clang-format on

/// Calls `function` with a zero of the C++ type of one of float_dtypes().
template <class Function>
decltype(auto) dispatch_float(DType dtype, Function&& function) {
  if (dtype == DType::F64) return function(double{});
  if (dtype == DType::F32) return function(float{});
  if (dtype == DType::F16) return function(Float16{});
  if (dtype == DType::BF16) return function(BFloat16{});
  throw Error(std::string("expected a floating-point dtype") +
              (is_float(dtype) ? " of 16 bits or more" : "") + ", got " + to_string(dtype));
}

/// The same, for float8_dtypes() too.
template <class Function>
decltype(auto) dispatch_any_float(DType dtype, Function&& function) {
  if (dtype == DType::F8E4M3) return function(Float8E4M3{});
  if (dtype == DType::F8E5M2) return function(Float8E5M2{});
  return dispatch_float(dtype, function);
}

/// Calls `function` with a zero of the C++ type of any dtype that is not complex.
template <class Function>
decltype(auto) dispatch(DType dtype, Function&& function) {
  if (dtype == DType::I64) return function(std::int64_t{});
  if (dtype == DType::I32) return function(std::int32_t{});
  if (dtype == DType::I16) return function(std::int16_t{});
  if (dtype == DType::I8) return function(std::int8_t{});
  if (dtype == DType::U8) return function(std::uint8_t{});
  if (dtype == DType::Bool) return function(bool{});
  return dispatch_any_float(dtype, function);
}

}  // namespace gradcheck
