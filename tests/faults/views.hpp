// Reading and writing a CPU kernel's tensors, whatever their dtype. A complex element is two
// values.
#pragma once

#include <vector>

#include "tests/support/faults.hpp"

namespace gradcheck::testing::faults {

/// In row-major order, whatever the strides.
Values load(const ConstTensorView& view);
/// Rounds `values` into the start of a contiguous view, and leaves the rest as it is.
void store(const Values& values, const TensorView& view);

template <class T>
std::vector<T> load_as(const ConstTensorView& view) {
  const Values values = load(view);
  return {values.begin(), values.end()};
}

inline void store(const std::vector<float>& values, const TensorView& view) {
  store(Values(values.begin(), values.end()), view);
}

/// For a kernel that writes to a tensor that it should only read.
TensorView writable(const ConstTensorView& view);
/// For a kernel that ignores strides.
ConstTensorView as_contiguous(const ConstTensorView& view);

}  // namespace gradcheck::testing::faults
