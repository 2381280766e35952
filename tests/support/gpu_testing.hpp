// What the tests that need gpu() share.
#pragma once

#include "tests/support/gpu.hpp"
#include "tests/support/testing.hpp"

namespace gradcheck::testing {

inline void warn_of_no_gpu() { WARN("skipped on " << DeviceTestTarget(gpu())); }

/// Ends a test that cannot run here. CTest reports its file as skipped.
#define NEEDS_GPU() \
  if (gpu().why_unavailable()) return warn_of_no_gpu()

inline GradientTestCase gpu_case(const Op& op, DType dtype, const std::vector<Shape>& shapes) {
  return GradientTestCase(op, dtype, shapes).with_device(gpu());
}

}  // namespace gradcheck::testing
