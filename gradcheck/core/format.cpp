#include <algorithm>
#include <array>

#include <gradcheck/core/format.hpp>

namespace gradcheck::detail {
namespace {

using enum Format::Kind;

constexpr FloatFormat kF64{kF64Unit, DBL_MIN, DBL_MAX};
constexpr FloatFormat kF32{kF32Unit, FLT_MIN, FLT_MAX};

constexpr std::array<Format, 23> kFormats{{
    {"f64", "float64", Float, 64, kF64},
    {"f32", "float32", Float, 32, kF32},
    {"f16", "float16", Float, 16, {0x1p-11, 0x1p-14, 65504}},
    {"bf16", "bfloat16", Float, 16, {kBF16Unit, FLT_MIN, 0x1.fep127}},
    {"i64", "int64", Signed, 64},
    {"i32", "int32", Signed, 32},
    {"i16", "int16", Signed, 16},
    {"i8", "int8", Signed, 8},
    {"u8", "uint8", Unsigned, 8},
    {"bool", "bool", Bool, 8},
    {"c128", "complex128", Complex, 128, kF64},
    {"c64", "complex64", Complex, 64, kF32},
    {"f8_e4m3", "float8_e4m3fn", Float, 8, {0x1p-4, 0x1p-6, 448}},
    {"f8_e5m2", "float8_e5m2", Float, 8, {0x1p-3, 0x1p-14, 57344}},
    // Only files hold the rest.
    {"u16", "uint16", Unsigned, 16},
    {"u32", "uint32", Unsigned, 32},
    {"u64", "uint64", Unsigned, 64},
    {"f8_e4m3fnuz", "float8_e4m3fnuz", Float, 8, {0x1p-4, 0x1p-7, 240}},
    {"f8_e5m2fnuz", "float8_e5m2fnuz", Float, 8, {0x1p-3, 0x1p-15, 57344}},
    {"f8_e8m0", "float8_e8m0fnu", Float, 8, {0x1p-1, 0x1p-127, 0x1p127}},
    {"f6_e2m3", "float6_e2m3fn", Float, 6, {0x1p-4, 1, 7.5}},
    {"f6_e3m2", "float6_e3m2fn", Float, 6, {0x1p-3, 0x1p-2, 28}},
    {"f4", "float4_e2m1fn", Float, 4, {0x1p-2, 1, 6}},
}};

}  // namespace

std::span<const Format> formats() { return kFormats; }

const Format& format_of(DType dtype) { return kFormats.at(static_cast<std::size_t>(dtype)); }

const Format& format_of(StoredDType dtype) {
  return *std::ranges::find(kFormats, to_string(dtype), &Format::name);
}

}  // namespace gradcheck::detail
