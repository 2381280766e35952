// x less its logsumexp along an axis.
#pragma once

#include <algorithm>

#include "ops/support/exponentials.hpp"
#include "ops/support/groupwise.hpp"

namespace gradcheck::ops {

struct LogSoftmax : Lanewise<LogSoftmax> {
  template <class T>
  static void definition(std::span<T> x) {
    const T largest = *std::max_element(x.begin(), x.end());
    T sum = 0;
    for (const T& each : x) sum += math::exp(each - largest);
    const T log = math::log(sum);
    for (T& each : x) each = each - largest - log;
  }

  GRADCHECK_HOST_DEVICE static void value(Values x, Results y) {
    const Exponentials<Values> row(x, x.length);
    const double log = std::log1p(row.others);
    for (Index k = 0; k < x.length; ++k) y[k] = x[k] - row.largest - log;
  }

  GRADCHECK_HOST_DEVICE static void gradient(Values x, Values upstream, Results dx) {
    const Exponentials<Values> row(x, x.length);
    const double own = upstream[row.top];
    const double rest = total_of(x.length, [&](Index k) { return k == row.top ? 0 : upstream[k]; });
    for (Index k = 0; k < x.length; ++k) dx[k] = upstream[k] - row.share(k) * (own + rest);
    // The top score's 1 - share would cancel.
    dx[row.top] = (own * row.others - rest) / (1 + row.others);
  }
};

}  // namespace gradcheck::ops
