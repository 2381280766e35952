// Real's arithmetic, conversions and exact functions.
#include <ostream>

#include <gradcheck/core/error.hpp>
#include <gradcheck/core/real_boost.hpp>

namespace gradcheck::math {

using detail::BoostReal;
using detail::pack;
using detail::unpack;

// Boost converts a double piece by piece, which is several times slower.
Real::Real(double value) {
  if (value == 0 || !std::isfinite(value)) {
    *this = pack(BoostReal(value));
    return;
  }
  int exponent = 0;
  significand_.back() = static_cast<std::uint64_t>(std::frexp(std::abs(value), &exponent) * 0x1p64);
  exponent_ = (exponent - 1) ^ detail::BoostBackend::exponent_zero;
  negative_ = value < 0;
}

Real::Real(const std::string& digits) {
  try {
    *this = pack(BoostReal(digits));
  } catch (const std::runtime_error&) {
    throw Error("cannot read '" + digits + "' as a number");
  }
}

Real Real::from_integer(std::int64_t value) { return pack(BoostReal(value)); }
Real Real::from_integer(std::uint64_t value) { return pack(BoostReal(value)); }
Real::operator double() const { return unpack(*this).convert_to<double>(); }

Real Real::operator-() const { return pack(-unpack(*this)); }
Real& Real::operator+=(const Real& other) { return *this = pack(unpack(*this) + unpack(other)); }
Real& Real::operator-=(const Real& other) { return *this = pack(unpack(*this) - unpack(other)); }
Real& Real::operator*=(const Real& other) { return *this = pack(unpack(*this) * unpack(other)); }
Real& Real::operator/=(const Real& other) { return *this = pack(unpack(*this) / unpack(other)); }

std::partial_ordering Real::compare(const Real& other) const {
  if (isnan(*this) || isnan(other)) return std::partial_ordering::unordered;
  return unpack(*this).compare(unpack(other)) <=> 0;
}

std::ostream& operator<<(std::ostream& stream, const Real& value) {
  return stream << unpack(value);
}

bool isnan(const Real& x) { return boost::multiprecision::isnan(unpack(x)); }
bool isinf(const Real& x) { return boost::multiprecision::isinf(unpack(x)); }
bool isfinite(const Real& x) { return boost::multiprecision::isfinite(unpack(x)); }

Real abs(const Real& x) { return pack(abs(unpack(x))); }
Real floor(const Real& x) { return isfinite(x) ? pack(floor(unpack(x))) : x; }
Real ceil(const Real& x) { return isfinite(x) ? pack(ceil(unpack(x))) : x; }
Real trunc(const Real& x) { return x < 0 ? ceil(x) : floor(x); }
Real round(const Real& x) { return trunc(x + copysign(0.5, x)); }
Real sqrt(const Real& x) { return pack(sqrt(unpack(x))); }
Real hypot(const Real& a, const Real& b) { return sqrt(a * a + b * b); }
Real fmod(const Real& a, const Real& b) { return pack(fmod(unpack(a), unpack(b))); }

Real copysign(const Real& a, const Real& b) {
  return unpack(b).backend().sign() ? -abs(a) : abs(a);
}

}  // namespace gradcheck::math
