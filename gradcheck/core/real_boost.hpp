// Conversions between Real and the Boost number that does its arithmetic. Private, and slow to
// compile.
#pragma once

#include <algorithm>
#include <cstring>

#include <boost/multiprecision/cpp_bin_float.hpp>

#include <gradcheck/core/math.hpp>

namespace gradcheck::detail {

using BoostBackend =
    boost::multiprecision::cpp_bin_float<Real::kBits, boost::multiprecision::digit_base_2>;
using BoostReal = boost::multiprecision::number<BoostBackend, boost::multiprecision::et_off>;

// Real stores the exponent so that Boost's marker for zero becomes 0.
struct RealAccess {
  static BoostReal unpack(const Real& real) {
    BoostReal number;
    BoostBackend& backend = number.backend();
    constexpr unsigned kLimbs = sizeof(real.significand_) / sizeof(*backend.bits().limbs());
    backend.bits().resize(kLimbs, kLimbs);
    std::memcpy(backend.bits().limbs(), real.significand_.data(), sizeof(real.significand_));
    backend.bits().normalize();
    backend.exponent() = real.exponent_ ^ BoostBackend::exponent_zero;
    backend.sign() = real.negative_;
    return number;
  }

  static Real pack(const BoostReal& number) {
    const BoostBackend& backend = number.backend();
    Real real;
    std::memcpy(real.significand_.data(), backend.bits().limbs(),
                std::min(sizeof(real.significand_),
                         backend.bits().size() * sizeof(*backend.bits().limbs())));
    real.exponent_ = backend.exponent() ^ BoostBackend::exponent_zero;
    real.negative_ = backend.sign();
    return real;
  }
};

inline BoostReal unpack(const Real& real) { return RealAccess::unpack(real); }
inline Real pack(const BoostReal& number) { return RealAccess::pack(number); }

}  // namespace gradcheck::detail
