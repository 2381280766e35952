// CUDA's binary16, for the test device.
#pragma once

#include <gradcheck/core/half.hpp>

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names.
struct __half : gradcheck::Float16 {
  using Float16::Float16;
};

inline float __half2float(__half value) { return value; }
// NOLINTEND(bugprone-reserved-identifier)
