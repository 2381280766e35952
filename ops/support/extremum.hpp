// The largest of each group if kSign is 1, or the smallest if it is -1. A NaN wins, and ties share
// the gradient evenly.
#pragma once

#include "ops/support/groupwise.hpp"

namespace gradcheck::ops {

template <class F, int kSign>
struct Extremum : Reduction<F> {
  static std::vector<Shape> shape_rule(const std::vector<Shape>& in, const Attrs& attrs) {
    const Groups groups = Reduction<F>::groups_of(in[0], attrs);
    if (groups.length == 0) reject_shapes("at least one element along the reduced axes", in);
    return Reduction<F>::shape_rule(in, attrs);
  }

  template <class T>
  static T definition(std::span<const T> x) {
    T best = x[0];
    for (const T& each : x) {
      if (math::isnan(each)) return each;
      best = kSign > 0 ? math::max(best, each) : math::min(best, each);
    }
    return best;
  }

  GRADCHECK_HOST_DEVICE static double value(Values x) {
    double best = x[0];
    for (Index k = 1; k < x.length; ++k) {
      if (kSign * x[k] > kSign * best || std::isnan(x[k])) best = x[k];
    }
    return best;
  }

  GRADCHECK_HOST_DEVICE static void gradient(Values x, double upstream, Results dx) {
    const double best = value(x);
    const double ties = total_of(x.length, [&](Index k) { return x[k] == best ? 1.0 : 0.0; });
    for (Index k = 0; k < x.length; ++k) dx[k] = x[k] == best ? upstream / ties : 0;
  }
};

}  // namespace gradcheck::ops
