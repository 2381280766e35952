// Copies of an op with something taken away, or with a fault put in. They are for the CPU.
#pragma once

#include <gradcheck/op/definition.hpp>

#include "tests/support/faults.hpp"

namespace gradcheck::testing::faults {

/// Keeps the forward and backward kernels of one dtype, and no others.
Op only_in(const Op& op, DType dtype);
/// Takes the forward and backward kernels of one dtype from `source`.
Op with_kernels_of(const Op& op, const Op& source, DType dtype);
using detail::without_reference;

/// Like spoiled(), but for complex dtypes too, whose elements `spoil` sees as pairs.
Op with_spoiled_gradient(const Op& op, int input, const Spoil& spoil);
/// Computes one input's gradient from an upstream gradient of the first output that `spoil` has
/// changed. The caller's upstream gradient, and the other inputs' gradients, are left right.
Op with_spoiled_upstream(const Op& op, int input, const Spoil& spoil);
/// Never writes the last `count` elements of one input's gradient.
Op with_unwritten_tail(const Op& op, int input, Index count);

}  // namespace gradcheck::testing::faults
