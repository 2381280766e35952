// Functions that keep their relative accuracy where the plain formula loses it.
#pragma once

#include <cmath>
#include <numbers>

#include <gradcheck/core/host_device.hpp>

namespace gradcheck::ops {

inline constexpr double kPi = std::numbers::pi;

GRADCHECK_HOST_DEVICE inline double logistic(double x) {
  const double small = std::exp(-std::abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

GRADCHECK_HOST_DEVICE inline double logistic_slope(double x) {
  const double small = std::exp(-std::abs(x));
  return small / ((1 + small) * (1 + small));
}

/// sin(pi x). The argument is reduced exactly, before it is multiplied.
GRADCHECK_HOST_DEVICE inline double sin_pi(double x) {
  const double whole = std::round(x);
  return (std::fmod(whole, 2.0) == 0 ? 1 : -1) * std::sin(kPi * (x - whole));
}

GRADCHECK_HOST_DEVICE inline double cos_pi(double x) {
  const double whole = std::round(x);
  return (std::fmod(whole, 2.0) == 0 ? 1 : -1) * std::sin(kPi * (0.5 - std::abs(x - whole)));
}

}  // namespace gradcheck::ops
