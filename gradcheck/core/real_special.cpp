// Real's special functions, from Boost.Math.
#include <boost/math/special_functions/erf.hpp>
#include <boost/math/special_functions/gamma.hpp>

#include <gradcheck/core/real_boost.hpp>

namespace gradcheck::math {
namespace {

using detail::pack;
using detail::unpack;
namespace policies = boost::math::policies;

// Gives NaN or infinity where <cmath> does, instead of throwing.
using Quiet = policies::policy<policies::domain_error<policies::ignore_error>,
                               policies::pole_error<policies::ignore_error>,
                               policies::overflow_error<policies::ignore_error>>;

// Past this the error function is 1 to any precision, and double's answer serves.
bool is_moderate(const Real& x) { return abs(x) < 1000; }

// Boost's error function takes 400 us at this precision. This series, whose terms are all of one
// sign, takes a tenth of that, and up to here 1 - erf(x) keeps 50 digits.
constexpr double kSeriesLimit = 4;

Real erf_series(const Real& x) {
  static const Real factor = 2 / sqrt(pi<Real>());
  const detail::BoostReal ratio = unpack(2 * x * x);
  detail::BoostReal term = unpack(x);
  detail::BoostReal sum = term;
  for (unsigned odd = 3; abs(term) > ldexp(abs(sum), -Real::kBits); odd += 2) {
    term = term * ratio / odd;
    sum += term;
  }
  return factor * exp(-x * x) * pack(sum);
}

bool is_pole_or_not_finite(const Real& x) { return !isfinite(x) || (x <= 0 && x == floor(x)); }

}  // namespace

Real erf(const Real& x) {
  if (abs(x) <= kSeriesLimit) return erf_series(x);
  if (!is_moderate(x)) return std::erf(static_cast<double>(x));
  return pack(boost::math::erf(unpack(x), Quiet()));
}

Real erfc(const Real& x) {
  if (abs(x) <= kSeriesLimit) return 1 - erf_series(x);
  if (!is_moderate(x)) return std::erfc(static_cast<double>(x));
  return pack(boost::math::erfc(unpack(x), Quiet()));
}

Real lgamma(const Real& x) {
  if (is_pole_or_not_finite(x)) return isnan(x) ? x : std::numeric_limits<Real>::infinity();
  return pack(boost::math::lgamma(unpack(x), Quiet()));
}

Real tgamma(const Real& x) {
  if (is_pole_or_not_finite(x)) return std::tgamma(static_cast<double>(x));
  return pack(boost::math::tgamma(unpack(x), Quiet()));
}

}  // namespace gradcheck::math
