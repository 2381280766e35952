// Short ways to write an op for a test.
#pragma once

#include <functional>
#include <vector>

#include "tests/support/faults.hpp"

namespace gradcheck::testing {

/// A backward pass in double: from the inputs and the upstream gradients, one gradient per input.
using PlainBackward = std::function<std::vector<Values>(const std::vector<Values>& inputs,
                                                        const std::vector<Values>& upstream)>;

/// Adds kernels in every dtype that run `backward` and round its results.
Op with_plain_backward(const Op& op, const PlainBackward& backward);

/// Adds kernels that give `upstream * slope(x)`.
Op with_slope(const Op& op, const std::function<double(double)>& slope);

/// Adds an f64 forward kernel that applies `function` to each element.
Op with_f64_forward(const Op& op, const std::function<double(double)>& function);

template <class Function>
Op unary(Function function, const std::function<double(double)>& slope,
         const Domain& domain = Domain::normal()) {
  return with_slope(Op("f").with_input("x", domain).with_elementwise_reference(function), slope);
}

/// Normal values, each put through `change(value, row, column)`.
Domain matrix_of(const std::function<double(double, Index, Index)>& change);

}  // namespace gradcheck::testing
