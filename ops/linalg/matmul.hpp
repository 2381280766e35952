// The sizes that matmul's kernels share.
#pragma once

#include "ops/support/kernels.hpp"

namespace gradcheck::ops {

/// [m, k] times [k, n].
struct MatmulSizes {
  MatmulSizes(const Shape& a, const Shape& b) : m(a.without_axis(-1).size()), k(b[0]), n(b[1]) {}
  explicit MatmulSizes(const KernelCall& call)
      : MatmulSizes(call.input(0).shape(), call.input(1).shape()) {}

  Index m;
  Index k;
  Index n;
};

}  // namespace gradcheck::ops
