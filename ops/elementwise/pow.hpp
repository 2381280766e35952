// a to the power b, broadcast.
#pragma once

#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {

struct Pow : Elementwise<Pow, 2> {
  static Op declare(const Op& op) {
    return Elementwise::declare(op).with_domain("a", Domain::positive());
  }

  template <class T>
  GRADCHECK_HOST_DEVICE static T definition(const T& a, const T& b) {
    return math::pow(a, b);
  }

  GRADCHECK_HOST_DEVICE static Slopes<2> slopes(double a, double b) {
    return {times_power(b, a, b - 1), a == 0 && b >= 0 ? 0 : times_power(std::log(a), a, b)};
  }

  static Curvatures<2> curvatures(double a, double b) {
    const double log = std::log(a);
    const double mixed = a == 0 && b > 1 ? 0 : times_power(1 + b * log, a, b - 1);
    return {{{times_power(b * (b - 1), a, b - 2), mixed},
             {mixed, a == 0 && b >= 0 ? 0 : times_power(log * log, a, b)}}};
  }

  /// factor * a^b, which may be in range although a^b is not.
  GRADCHECK_HOST_DEVICE static double times_power(double factor, double a, double b) {
    if (factor == 0) return 0;
    const double power = std::pow(a, b);
    if (a <= 0 || (power > 1e-300 && power < 1e300)) return factor * power;
    const double half = std::pow(a, b / 2);
    return factor * half * half;
  }
};

}  // namespace gradcheck::ops
