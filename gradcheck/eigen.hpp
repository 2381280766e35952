// Opt-in: makes Real an Eigen scalar, so that a reference can be written with Eigen.
#pragma once

#include <Eigen/Core>

#include <gradcheck/core/math.hpp>

template <>
struct Eigen::NumTraits<gradcheck::Real> : Eigen::GenericNumTraits<gradcheck::Real> {
  // Costs in units of a double's, which keep Eigen from computing an operand twice.
  enum { RequireInitialization = 1, ReadCost = 4, AddCost = 50, MulCost = 50 };

  static gradcheck::Real dummy_precision() { return 1e-50; }
};
