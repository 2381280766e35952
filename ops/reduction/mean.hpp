// The mean over some axes. That of no elements is 0.
#pragma once

#include <numeric>

#include "ops/support/groupwise.hpp"

namespace gradcheck::ops {

struct Mean : Reduction<Mean> {
  template <class T>
  static T definition(std::span<const T> x) {
    return x.empty() ? T(0) : std::accumulate(x.begin(), x.end(), T(0)) / T(x.size());
  }

  GRADCHECK_HOST_DEVICE static double value(Values x) {
    return x.length == 0 ? 0 : total_of(x.length, [&](Index k) { return x[k]; }) / x.length;
  }

  GRADCHECK_HOST_DEVICE static void gradient(Values x, double upstream, Results dx) {
    for (Index k = 0; k < x.length; ++k) dx[k] = upstream / x.length;
  }
};

}  // namespace gradcheck::ops
