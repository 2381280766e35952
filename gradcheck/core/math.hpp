// Mathematical functions that serve double and Real alike. Write references with these.
// Those that <complex> has serve std::complex of either type too.
#pragma once

#include <cmath>
#include <complex>
#include <numbers>

#include <gradcheck/core/real.hpp>

namespace gradcheck::math {

using std::abs;
using std::acos;
using std::acosh;
using std::arg;
using std::asin;
using std::asinh;
using std::atan;
using std::atan2;
using std::atanh;
using std::cbrt;
using std::ceil;
using std::conj;
using std::copysign;
using std::cos;
using std::cosh;
using std::erf;
using std::erfc;
using std::exp;
using std::exp2;
using std::expm1;
using std::floor;
using std::fmod;
using std::hypot;
using std::isfinite;
using std::isinf;
using std::isnan;
using std::lgamma;
using std::log;
using std::log10;
using std::log1p;
using std::log2;
using std::pow;
using std::round;
using std::sin;
using std::sinh;
using std::sqrt;
using std::tan;
using std::tanh;
using std::tgamma;
using std::trunc;

Real abs(const Real& x);
Real floor(const Real& x);
Real ceil(const Real& x);
Real trunc(const Real& x);
Real round(const Real& x);
Real sqrt(const Real& x);
Real cbrt(const Real& x);
Real exp(const Real& x);
Real exp2(const Real& x);
Real expm1(const Real& x);
Real log(const Real& x);
Real log2(const Real& x);
Real log10(const Real& x);
Real log1p(const Real& x);
Real sin(const Real& x);
Real cos(const Real& x);
Real tan(const Real& x);
Real asin(const Real& x);
Real acos(const Real& x);
Real atan(const Real& x);
Real sinh(const Real& x);
Real cosh(const Real& x);
Real tanh(const Real& x);
Real asinh(const Real& x);
Real acosh(const Real& x);
Real atanh(const Real& x);
Real erf(const Real& x);
Real erfc(const Real& x);
Real lgamma(const Real& x);
Real tgamma(const Real& x);
Real pow(const Real& a, const Real& b);
Real atan2(const Real& a, const Real& b);
Real hypot(const Real& a, const Real& b);
Real fmod(const Real& a, const Real& b);
Real copysign(const Real& a, const Real& b);
bool isnan(const Real& x);
bool isinf(const Real& x);
bool isfinite(const Real& x);

/// Unlike std::max and std::min, these take mixed types: max(x, 0).
template <class A, class B>
std::common_type_t<A, B> max(const A& a, const B& b) {
  using Common = std::common_type_t<A, B>;
  return a < b ? Common(b) : Common(a);
}
template <class A, class B>
std::common_type_t<A, B> min(const A& a, const B& b) {
  using Common = std::common_type_t<A, B>;
  return b < a ? Common(b) : Common(a);
}

/// Pi, to the precision of T.
template <class T>
T pi() {
  return std::numbers::pi_v<T>;
}
template <>
Real pi<Real>();

}  // namespace gradcheck::math
