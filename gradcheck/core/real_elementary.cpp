// Real's elementary functions. As with <cmath>, none throws: each gives NaN outside its domain.
#include <array>

#include <gradcheck/core/real_boost.hpp>

namespace gradcheck::math {
namespace {

using detail::BoostReal;
using detail::pack;
using detail::unpack;

const Real& ln2() {
  static const Real value = pack(log(BoostReal(2)));
  return value;
}

// exp(x) - 1 for |x| <= 1/2: a Taylor series at x / 2^8, doubled back. References spend most of
// their time in exp, and this is several times faster than Boost's.
BoostReal small_expm1(const BoostReal& x) {
  constexpr int kHalvings = 8;
  constexpr int kTerms = 17;  // (2^-9)^17 / 18! is below 2^-200.
  static const auto inverse_factorials = [] {
    std::array<BoostReal, kTerms + 1> table{1};
    for (int k = 1; k <= kTerms; ++k) table[k] = table[k - 1] / k;
    return table;
  }();
  const BoostReal reduced = ldexp(x, -kHalvings);
  BoostReal sum = 0;
  for (int k = kTerms; k > 0; --k) sum = (sum + inverse_factorials[k]) * reduced;
  for (int i = 0; i < kHalvings; ++i) sum = sum * sum + ldexp(sum, 1);
  return sum;
}

// For |x| up to about 1/2. Each step of Halley's method triples the digits of double's answer.
Real small_log1p(const Real& x) {
  Real y = std::log1p(static_cast<double>(x));
  for (int step = 0; step < 2; ++step) {
    const Real guess = expm1(y);
    y += 2 * (x - guess) / (2 + x + guess);
  }
  return y;
}

}  // namespace

template <>
Real pi<Real>() {
  static const Real value = pack(4 * atan(BoostReal(1)));
  return value;
}

Real exp(const Real& x) {
  const auto near = static_cast<double>(x);
  if (!(std::abs(near) < 1e8)) return std::exp(near);
  const double doublings = std::round(near / std::numbers::ln2);
  return pack(ldexp(small_expm1(unpack(x - doublings * ln2())) + 1, static_cast<int>(doublings)));
}

Real exp2(const Real& x) { return exp(x * ln2()); }
Real expm1(const Real& x) { return abs(x) <= 0.5 ? pack(small_expm1(unpack(x))) : exp(x) - 1; }

Real log1p(const Real& x) { return abs(x) <= 0.5 ? small_log1p(x) : log(1 + x); }

Real log(const Real& x) {
  if (!(x > 0) || isinf(x)) return x < 0 ? std::nan("") : std::log(static_cast<double>(x));
  int exponent = 0;
  frexp(unpack(x * (4.0 / 3)), &exponent);
  --exponent;  // x / 2^exponent is in [3/4, 3/2).
  return small_log1p(pack(ldexp(unpack(x), -exponent)) - 1) + exponent * ln2();
}

Real log2(const Real& x) { return log(x) / ln2(); }
Real log10(const Real& x) { return log(x) / log(Real(10)); }
Real cbrt(const Real& x) { return copysign(exp(log(abs(x)) / 3), x); }

Real pow(const Real& a, const Real& b) {
  if (a == 0 || !isfinite(a) || !isfinite(b)) {
    return std::pow(static_cast<double>(a), static_cast<double>(b));
  }
  if (b != floor(b)) return exp(b * log(a));
  if (abs(b) < 0x1p20) return pack(pow(unpack(a), static_cast<int>(b)));
  return exp(b * log(abs(a))) * (a < 0 && fmod(b, 2) != 0 ? -1 : 1);
}

Real sin(const Real& x) { return pack(sin(unpack(x))); }
Real cos(const Real& x) { return pack(cos(unpack(x))); }
Real tan(const Real& x) { return sin(x) / cos(x); }
Real atan(const Real& x) { return pack(atan(unpack(x))); }
Real atan2(const Real& a, const Real& b) { return pack(atan2(unpack(a), unpack(b))); }
Real asin(const Real& x) { return atan(x / sqrt((1 - x) * (1 + x))); }
Real acos(const Real& x) { return atan2(sqrt((1 - x) * (1 + x)), x); }

Real sinh(const Real& x) { return (expm1(x) - expm1(-x)) / 2; }
Real cosh(const Real& x) { return (exp(x) + exp(-x)) / 2; }

Real tanh(const Real& x) {
  const Real decay = expm1(-2 * abs(x));
  return copysign(decay / (2 + decay), x);
}

Real asinh(const Real& x) {
  return isinf(x) ? x : copysign(log1p(abs(x) + x * x / (1 + hypot(1, x))), x);
}

Real acosh(const Real& x) {
  return x < 1 ? Real(std::nan("")) : log1p(x - 1 + sqrt((x - 1) * (x + 1)));
}

Real atanh(const Real& x) { return (log1p(x) - log1p(-x)) / 2; }

}  // namespace gradcheck::math
