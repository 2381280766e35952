// Opt-in: makes Real an Eigen scalar, so that a reference can be written with Eigen.
#pragma once

#include <Eigen/Core>

#include <gradcheck/core/math.hpp>

template <>
struct Eigen::NumTraits<gradcheck::Real> : Eigen::GenericNumTraits<gradcheck::Real> {
  static constexpr int RequireInitialization = 1;
  // Costs in units of a double's, which keep Eigen from computing an operand twice.
  static constexpr int ReadCost = 4;
  static constexpr int AddCost = 50;
  static constexpr int MulCost = 50;

  static gradcheck::Real dummy_precision() { return 1e-50; }
};
