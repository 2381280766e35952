// The arithmetic that cross-entropy's kernels share. A weight is exp(logit - the row's largest).
#pragma once

#include "ops/support/kernels.hpp"

namespace gradcheck::ops {

struct CrossEntropy {
  explicit CrossEntropy(const Attrs& attrs)
      : per_row(attrs.text("reduction") == "none"),
        is_mean(attrs.text("reduction") == "mean"),
        ignored(attrs.integer("ignore_index")) {}

  /// Sets the divisor, from the number of rows that are not ignored.
  GRADCHECK_HOST_DEVICE void count(Index rows) { divisor = is_mean ? rows : 1; }

  GRADCHECK_HOST_DEVICE Index output_of(Index row) const { return per_row ? row : 0; }

  /// A row's share of its output. `label_logit` is less the row's largest.
  template <class T>
  GRADCHECK_HOST_DEVICE T loss(const T& total_weight, const T& label_logit) const {
    return (math::log(total_weight) - label_logit) / static_cast<T>(divisor);
  }

  /// The label's p - 1 would cancel when p is near 1, so pass minus the sum of the other weights
  /// for it. Values is a scalar or an Eigen array.
  template <class Values, class T>
  GRADCHECK_HOST_DEVICE Values gradient(const Values& weights, T total_weight, T upstream) const {
    return weights / total_weight * (upstream / static_cast<T>(divisor));
  }

  bool per_row;
  bool is_mean;
  Index ignored;
  Index divisor = 1;
};

}  // namespace gradcheck::ops
