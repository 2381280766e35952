// The running sum along an axis.
#pragma once

#include "ops/support/groupwise.hpp"

namespace gradcheck::ops {

struct Cumsum : Lanewise<Cumsum> {
  template <class T>
  static void definition(std::span<T> x) {
    for (std::size_t k = 1; k < x.size(); ++k) x[k] += x[k - 1];
  }

  GRADCHECK_HOST_DEVICE static void value(Values x, Results y) {
    Total total;
    for (Index k = 0; k < x.length; ++k) {
      total.add(x[k]);
      y[k] = total.value();
    }
  }

  GRADCHECK_HOST_DEVICE static void gradient(Values x, Values upstream, Results dx) {
    Total total;
    for (Index k = x.length - 1; k >= 0; --k) {
      total.add(upstream[k]);
      dx[k] = total.value();
    }
  }
};

}  // namespace gradcheck::ops
