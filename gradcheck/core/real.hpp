// A floating-point number of 57 digits, for what double cannot settle.
#pragma once

#include <array>
#include <compare>
#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <limits>
#include <string>
#include <type_traits>

namespace gradcheck {
namespace detail {
struct RealAccess;
}

// Real lives beside its functions, so that argument-dependent lookup finds them.
namespace math {

/// Converts from any built-in number, and back only explicitly. Its arithmetic is compiled once,
/// in the library, which keeps Boost.Multiprecision out of users' files.
class Real {
 public:
  static constexpr int kBits = 192;

  Real() = default;
  Real(double value);
  template <std::integral Integer>
  Real(Integer value) : Real(from_integer(static_cast<Widest<Integer>>(value))) {}
  /// Reads decimal digits that a double would round: Real("0.1").
  explicit Real(const std::string& digits);

  explicit operator double() const;
  template <class Number>
    requires std::is_arithmetic_v<Number>
  explicit operator Number() const {
    return static_cast<Number>(static_cast<double>(*this));
  }

  Real operator+() const { return *this; }
  Real operator-() const;
  Real& operator+=(const Real& other);
  Real& operator-=(const Real& other);
  Real& operator*=(const Real& other);
  Real& operator/=(const Real& other);

  friend Real operator+(Real a, const Real& b) { return a += b; }
  friend Real operator-(Real a, const Real& b) { return a -= b; }
  friend Real operator*(Real a, const Real& b) { return a *= b; }
  friend Real operator/(Real a, const Real& b) { return a /= b; }
  friend bool operator==(const Real& a, const Real& b) { return std::is_eq(a.compare(b)); }
  friend std::partial_ordering operator<=>(const Real& a, const Real& b) { return a.compare(b); }

 private:
  friend struct detail::RealAccess;

  template <class Integer>
  using Widest = std::conditional_t<std::is_signed_v<Integer>, std::int64_t, std::uint64_t>;

  static Real from_integer(std::int64_t value);
  static Real from_integer(std::uint64_t value);
  std::partial_ordering compare(const Real& other) const;

  // All bits clear is zero.
  std::array<std::uint64_t, kBits / 64> significand_{};
  std::int32_t exponent_ = 0;
  bool negative_ = false;
};

/// Prints with the stream's precision.
std::ostream& operator<<(std::ostream& stream, const Real& value);

}  // namespace math

using math::Real;

}  // namespace gradcheck

/// The range is given as double's, so that `lowest()` starts a running maximum in both types.
template <>
class std::numeric_limits<gradcheck::Real> : public std::numeric_limits<double> {
  using Double = std::numeric_limits<double>;

 public:
  static constexpr bool is_iec559 = false;
  static constexpr int digits = gradcheck::Real::kBits;
  static constexpr int digits10 = 57;
  static constexpr int max_digits10 = 59;
  static gradcheck::Real epsilon() { return 0x1p-191; }
  static gradcheck::Real min() { return Double::min(); }
  static gradcheck::Real max() { return Double::max(); }
  static gradcheck::Real lowest() { return Double::lowest(); }
  static gradcheck::Real infinity() { return Double::infinity(); }
  static gradcheck::Real quiet_NaN() { return Double::quiet_NaN(); }
};
