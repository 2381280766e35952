// The exponentials of a row of scores, relative to its largest.
#pragma once

#include "ops/support/machine.hpp"

namespace gradcheck::ops {

/// Row is a Group or a pointer, of at least one score. If all are -inf, no score has a share.
template <class Row>
struct Exponentials {
  GRADCHECK_HOST_DEVICE Exponentials(const Row& scores, Index length) : x(scores) {
    for (Index k = 1; k < length; ++k) top = x[k] > x[top] ? k : top;
    largest = x[top];
    others = total_of(length, [&](Index k) { return k == top ? 0 : weight(k); });
  }

  GRADCHECK_HOST_DEVICE double weight(Index k) const {
    if (x[k] == -kInfinity) return 0;
    return x[k] == largest ? 1 : std::exp(x[k] - largest);
  }
  GRADCHECK_HOST_DEVICE double share(Index k) const { return weight(k) / (1 + others); }

  Row x;
  Index top = 0;
  double largest;
  /// The weights but for the top one, which is 1 and would round them away.
  double others;
};

}  // namespace gradcheck::ops
