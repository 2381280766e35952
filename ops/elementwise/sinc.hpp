// sin(pi x) / (pi x), and 1 at 0.
#pragma once

#include "ops/support/elementwise.hpp"
#include "ops/support/special.hpp"

namespace gradcheck::ops {

struct Sinc : Elementwise<Sinc> {
  template <class T>
  static T definition(const T& x) {
    if (x == 0) return 1;
    // Whole half-turns are taken out first, since pi x would round them into the angle.
    const T turns = math::round(x);
    const T sine = math::sin(math::pi<T>() * (x - turns));
    return (math::fmod(turns, T(2)) == 0 ? sine : -sine) / (math::pi<T>() * x);
  }

  GRADCHECK_HOST_DEVICE static double value(double x) {
    return std::abs(x) < 1e-9 ? 1 : sin_pi(x) / kPi / x;
  }

  GRADCHECK_HOST_DEVICE static double slope(double x) {
    return std::abs(x) < 0.5 ? x * slope_over_x(x) : (cos_pi(x) - value(x)) / x;
  }

  static double curvature(double x) {
    return -kPi * kPi * value(x) - 2 * (std::abs(x) < 0.5 ? slope_over_x(x) : slope(x) / x);
  }

  /// By its Taylor series, for |x| below 1/2, where cos(pi x) and sinc(x) cancel.
  GRADCHECK_HOST_DEVICE static double slope_over_x(double x) {
    double sum = 1;
    for (int k = 12; k > 0; --k) sum = 1 - sum * (kPi * x) * (kPi * x) / (2 * k * (2 * k + 3));
    return -kPi * kPi / 3 * sum;
  }
};

}  // namespace gradcheck::ops
