// Moves of the values that a composite op rounds between its kernels. Private.
#pragma once

#include <memory>

#include <gradcheck/core/random.hpp>
#include <gradcheck/core/tensor.hpp>

namespace gradcheck::detail {

struct Perturbation {
  /// The op's `count`th rounded tensor, with each element moved up or down. If the unrounded values
  /// are given, in f64, an exact element stays, and equal ones move alike so that ties last.
  Tensor moved(const Tensor& rounded, const Tensor* unrounded, Index count) const;

  Random random;
  /// How far a 16-bit value moves, in steps of its dtype.
  double narrow_steps;
  double wide_steps;
  /// The unit roundoff of the narrowest tensor that was moved, or 0. Copies share it.
  std::shared_ptr<double> coarsest_unit = std::make_shared<double>();
};

}  // namespace gradcheck::detail
