// CUDA's bfloat16, for the test device.
#pragma once

#include <gradcheck/core/half.hpp>

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names.
struct __nv_bfloat16 : gradcheck::BFloat16 {
  using BFloat16::BFloat16;
};

inline float __bfloat162float(__nv_bfloat16 value) { return value; }
// NOLINTEND(bugprone-reserved-identifier)
