// Ops and pieces of kernels that several rows share.
#pragma once

#include <functional>

#include "tests/support/kernels.hpp"

namespace gradcheck::testing::faults {

using Tensors = std::vector<Values>;

/// An op of one input, `x`, whose output has this shape.
Op with_output_shape(const std::string& name, const Shape& output,
                     const Domain& domain = Domain::normal());

/// Adds kernels for an op with one gradient, of its first input: `backward(x, upstream)`.
Op with_gradient(const Op& op, const std::function<Values(const Values&, const Values&)>& backward);

/// `factor` x, with right kernels.
Op times(double factor);
/// Of the whole input, with right kernels. The first of several maxima gets the gradient.
Op logsumexp();
Op maximum();

/// The catalogue's, with no label that is ignored.
Op cross_entropy();

/// x + bias, whose bias gradient is summed in order and rounded to `sum_dtype` after each term.
/// The f64 kernel is exact.
Op bias_summed_in(DType sum_dtype);

Values softmax_of(Values logits);
/// The gradient of each row's cross-entropy, times that row's upstream gradient.
Values cross_entropy_gradient(const Values& probabilities, const Values& labels,
                              const Values& upstream);
/// The softmax of each of `rows` rows.
Values row_softmax_of(const Values& logits, Index rows);

}  // namespace gradcheck::testing::faults
