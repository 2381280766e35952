// log(sum(exp(x))) over some axes.
#pragma once

#include <algorithm>

#include "ops/support/exponentials.hpp"
#include "ops/support/groupwise.hpp"

namespace gradcheck::ops {

struct Logsumexp : Reduction<Logsumexp> {
  template <class T>
  static T definition(std::span<const T> x) {
    if (x.empty()) return -kInfinity;
    const T largest = *std::max_element(x.begin(), x.end());
    if (math::isinf(largest)) return largest;
    T sum = 0;
    for (const T& each : x) sum += math::exp(each - largest);
    return largest + math::log(sum);
  }

  GRADCHECK_HOST_DEVICE static double value(Values x) {
    if (x.length == 0) return -kInfinity;
    const Exponentials<Values> row(x, x.length);
    return row.largest + std::log1p(row.others);
  }

  GRADCHECK_HOST_DEVICE static void gradient(Values x, double upstream, Results dx) {
    const Exponentials<Values> row(x, x.length);
    for (Index k = 0; k < x.length; ++k) dx[k] = upstream * row.share(k);
  }
};

}  // namespace gradcheck::ops
