#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include <gradcheck/compare/decoder.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck::detail {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64);

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// The 8-bit floats that only files hold: a bare exponent, and the two with no negative zero.
double float8_value(std::string_view name, unsigned byte) {
  if (name == "f8_e8m0") return byte == 0xff ? kNan : std::ldexp(1.0, static_cast<int>(byte) - 127);
  if (byte == 0x80) return kNan;
  const int fraction_bits = name.starts_with("f8_e4m3") ? 3 : 2;
  const int bias = 1 << (6 - fraction_bits);
  const unsigned magnitude = byte & 0x7fU;
  const double sign = byte == magnitude ? 1 : -1;
  const int exponent = static_cast<int>(magnitude >> fraction_bits);
  const double fraction = std::ldexp(magnitude % (1U << fraction_bits), -fraction_bits);
  return sign * std::ldexp((exponent > 0 ? 1 : 0) + fraction, std::max(exponent, 1) - bias);
}

// Reads each element as a Stored, and gives `convert` of that.
template <class Stored, class Number, class Convert>
Decoder<Number> decoder_by(const Convert& convert) {
  return [convert](const std::byte* from, Index count, Number* to) {
#pragma omp simd
    for (Index i = 0; i < count; ++i) {
      Stored stored;
      std::memcpy(&stored, from + i * sizeof(Stored), sizeof(Stored));
      to[i] = static_cast<Number>(convert(stored));
    }
  };
}

template <class Stored, class Number>
Decoder<Number> plain_decoder() {
  return decoder_by<Stored, Number>([](Stored value) { return value; });
}

const std::vector<float>& float16_values() {
  static const std::vector<float> values = [] {
    std::vector<float> all(1U << 16U);
    for (std::size_t bits = 0; bits < all.size(); ++bits)
      all[bits] = std::bit_cast<Float16>(static_cast<std::uint16_t>(bits));
    return all;
  }();
  return values;
}

}  // namespace

template <class Number>
Decoder<Number> decoder_of(StoredDType dtype) {
  const std::string name = to_string(dtype);
  if constexpr (!std::is_floating_point_v<Number>) {
    if (dtype == DType::C128) return plain_decoder<std::complex<double>, Number>();
    if (dtype == DType::C64) return plain_decoder<std::complex<float>, Number>();
  }
  if (name == "u16") return plain_decoder<std::uint16_t, Number>();
  if (name == "u32") return plain_decoder<std::uint32_t, Number>();
  if (name == "u64") return plain_decoder<std::uint64_t, Number>();
  if (!dtype.dtype() && name.starts_with("f8_")) {
    std::array<float, 256> values{};
    for (unsigned byte = 0; byte < values.size(); ++byte) values[byte] = float8_value(name, byte);
    return decoder_by<std::uint8_t, Number>([values](std::uint8_t byte) { return values[byte]; });
  }
  return dispatch(dtype.dtype().value(), []<class T>(T) {
    if constexpr (std::is_same_v<T, bool>) {
      return decoder_by<std::uint8_t, Number>([](std::uint8_t byte) { return byte != 0 ? 1 : 0; });
    } else if constexpr (std::is_same_v<T, Float16>) {
      return decoder_by<std::uint16_t, Number>(
          [values = float16_values().data()](std::uint16_t bits) { return values[bits]; });
    } else if constexpr (std::is_same_v<T, BFloat16>) {
      return decoder_by<std::uint16_t, Number>(
          [](std::uint16_t bits) { return static_cast<float>(std::bit_cast<BFloat16>(bits)); });
    } else if constexpr (std::is_class_v<T>) {
      return decoder_by<std::uint8_t, Number>(
          [](std::uint8_t bits) { return static_cast<float>(std::bit_cast<T>(bits)); });
    } else {
      return plain_decoder<T, Number>();
    }
  });
}

template Decoder<double> decoder_of(StoredDType);
template Decoder<long double> decoder_of(StoredDType);
template Decoder<std::complex<double>> decoder_of(StoredDType);

bool is_integer(StoredDType dtype) {
  return dtype.dtype() ? !is_float(real_dtype(*dtype.dtype())) : to_string(dtype).starts_with('u');
}

}  // namespace gradcheck::detail
