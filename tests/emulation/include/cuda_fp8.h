// CUDA's 8-bit floats, for the test device. They saturate.
#pragma once

#include <gradcheck/core/float8.hpp>

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names.
struct __nv_fp8_e4m3 : gradcheck::Float8E4M3 {
  explicit __nv_fp8_e4m3(double value) : Float8E4M3(saturated(value)) {}
};

struct __nv_fp8_e5m2 : gradcheck::Float8E5M2 {
  explicit __nv_fp8_e5m2(double value) : Float8E5M2(saturated(value)) {}
};
// NOLINTEND(bugprone-reserved-identifier)
