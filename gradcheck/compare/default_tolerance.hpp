// The numbers that a Tolerance leaves out. Private.
#pragma once

#include <gradcheck/compare/comparison.hpp>
#include <gradcheck/io/stored_tensor.hpp>

namespace gradcheck::detail {

/// `given`, with both numbers. Neither dtype may be an integer, or have under 8 bits.
Tolerance completed(Tolerance given, StoredDType actual, const StoredTensor& expected);

}  // namespace gradcheck::detail
