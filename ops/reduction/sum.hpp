// The shapes that sum's kernels share.
#pragma once

#include "ops/support/kernels.hpp"

namespace gradcheck::ops {

/// `shape` without the summed axes, or with `keep_axes`, with those at extent 1.
Shape reduced_shape(const Shape& shape, const Attrs& attrs, bool keep_axes);

}  // namespace gradcheck::ops
