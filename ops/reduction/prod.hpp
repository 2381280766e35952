// The product over some axes.
#pragma once

#include <algorithm>

#include "ops/support/groupwise.hpp"

namespace gradcheck::ops {

struct Prod : Reduction<Prod> {
  /// Magnitudes so near 1 that a product of any length stays in range.
  static std::vector<double> near_one(const Draw& draw) {
    const double spread = 1 / std::sqrt(groups_of(draw.shape, draw.attrs).length);
    std::vector<double> values(draw.shape.size());
    for (Index i = 0; i < draw.shape.size(); ++i)
      values[i] = draw.random.sign(i) * (1 + spread * (draw.random.uniform(i) - 0.5));
    return values;
  }

  static Op declare(const Op& op) {
    return Reduction::declare(op, Domain::custom(near_one).as_free());
  }

  template <class T>
  static T definition(std::span<const T> x) {
    T product = 1;
    for (const T& each : x) product *= each;
    return product;
  }

  /// The product of the nonzero factors, with its exponent apart so that it cannot overflow.
  struct Factors {
    GRADCHECK_HOST_DEVICE explicit Factors(Values x) {
      for (Index k = 0; k < x.length; ++k) {
        zeros += x[k] == 0 ? 1 : 0;
        if (x[k] == 0) continue;
        int own = 0;
        int carried = 0;
        fraction = std::frexp(fraction * std::frexp(x[k], &own), &carried);
        exponent += own + carried;
      }
    }

    GRADCHECK_HOST_DEVICE double scaled(double factor, double divisor) const {
      int own = 0;
      const double quotient = fraction * factor / std::frexp(divisor, &own);
      return std::ldexp(quotient, static_cast<int>(std::max<Index>(
                                      -4096, std::min<Index>(exponent - own, 4096))));
    }

    double fraction = 1;
    Index exponent = 0;
    Index zeros = 0;
  };

  GRADCHECK_HOST_DEVICE static double value(Values x) {
    const Factors factors(x);
    return factors.scaled(factors.zeros > 0 ? 0 : 1, 1);
  }

  GRADCHECK_HOST_DEVICE static void gradient(Values x, double upstream, Results dx) {
    const Factors factors(x);
    for (Index k = 0; k < x.length; ++k) {
      const bool is_zero = x[k] == 0;
      dx[k] = factors.zeros > (is_zero ? 1 : 0) ? 0 : factors.scaled(upstream, is_zero ? 1 : x[k]);
    }
  }
};

}  // namespace gradcheck::ops
