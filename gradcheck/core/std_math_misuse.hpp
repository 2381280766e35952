// Gives std::exp of a Real, and the like, one error that says what to write. Without these
// overloads a compiler lists every candidate. They are never the best match for valid code.
#pragma once

#include <concepts>
#include <type_traits>

#include <gradcheck/core/real.hpp>

namespace gradcheck::detail {

struct RealGivenToStd {
  template <std::same_as<Real> T>
  RealGivenToStd(const T& /*value*/) {
    static_assert(
        !std::same_as<T, Real>,
        "a reference is compiled for Real too, which std:: functions do not take: call "
        "gradcheck::math::exp for std::exp, gradcheck::math::max for std::max, and so on");
  }
};

struct BuiltInNumber {
  template <class T>
    requires std::is_arithmetic_v<T>
  BuiltInNumber(T /*value*/) {}
};

}  // namespace gradcheck::detail

#define GRADCHECK_UNARY(name) gradcheck::Real name(gradcheck::detail::RealGivenToStd);
#define GRADCHECK_BINARY(name)                                                                \
  gradcheck::Real name(gradcheck::detail::RealGivenToStd, gradcheck::detail::RealGivenToStd); \
  gradcheck::Real name(gradcheck::detail::RealGivenToStd, gradcheck::detail::BuiltInNumber);  \
  gradcheck::Real name(gradcheck::detail::BuiltInNumber, gradcheck::detail::RealGivenToStd);

// NOLINTBEGIN(bugprone-std-namespace-modification)
// clang-format off
namespace std {
GRADCHECK_UNARY(abs) GRADCHECK_UNARY(fabs) GRADCHECK_UNARY(floor) GRADCHECK_UNARY(ceil)
GRADCHECK_UNARY(trunc) GRADCHECK_UNARY(round) GRADCHECK_UNARY(sqrt) GRADCHECK_UNARY(cbrt)
GRADCHECK_UNARY(exp) GRADCHECK_UNARY(exp2) GRADCHECK_UNARY(expm1) GRADCHECK_UNARY(log)
GRADCHECK_UNARY(log2) GRADCHECK_UNARY(log10) GRADCHECK_UNARY(log1p) GRADCHECK_UNARY(sin)
GRADCHECK_UNARY(cos) GRADCHECK_UNARY(tan) GRADCHECK_UNARY(asin) GRADCHECK_UNARY(acos)
GRADCHECK_UNARY(atan) GRADCHECK_UNARY(sinh) GRADCHECK_UNARY(cosh) GRADCHECK_UNARY(tanh)
GRADCHECK_UNARY(asinh) GRADCHECK_UNARY(acosh) GRADCHECK_UNARY(atanh) GRADCHECK_UNARY(erf)
GRADCHECK_UNARY(erfc) GRADCHECK_UNARY(lgamma) GRADCHECK_UNARY(tgamma)
GRADCHECK_BINARY(pow) GRADCHECK_BINARY(atan2) GRADCHECK_BINARY(hypot) GRADCHECK_BINARY(fmod)
GRADCHECK_BINARY(copysign) GRADCHECK_BINARY(max) GRADCHECK_BINARY(min)
}  // namespace std
// clang-format on
// NOLINTEND(bugprone-std-namespace-modification)

#undef GRADCHECK_UNARY
#undef GRADCHECK_BINARY
