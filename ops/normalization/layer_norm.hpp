// The arithmetic that layer norm's kernels share. Values is a scalar or an Eigen array.
#pragma once

#include "ops/support/kernels.hpp"

namespace gradcheck::ops {

/// The statistics of one row.
template <class T>
struct LayerNorm {
  /// They are summed in f64, since the squares of f32 values can overflow.
  GRADCHECK_HOST_DEVICE static LayerNorm of(double mean, double variance, double eps) {
    return {static_cast<T>(mean), static_cast<T>(1 / std::sqrt(variance + eps))};
  }

  template <class Values>
  GRADCHECK_HOST_DEVICE Values normalise(const Values& x) const {
    return (x - mean) * rstd;
  }

  /// `scaled` is upstream * weight, and `unit` the normalised input. `offset` and `projection` are
  /// the row's means of `scaled` and of `scaled * unit`.
  template <class Values>
  GRADCHECK_HOST_DEVICE Values gradient(const Values& scaled, const Values& unit, T offset,
                                        T projection) const {
    return rstd * (scaled - offset - unit * projection);
  }

  T mean;
  T rstd;
};

}  // namespace gradcheck::ops
