// The loop behind every comparison. Private.
#pragma once

#include <gradcheck/compare/comparison.hpp>
#include <gradcheck/io/stored_tensor.hpp>

namespace gradcheck::detail {

/// Uses all threads, and little memory. The result does not depend on how many there are.
Comparison compare_stored(const StoredTensor& actual, const StoredTensor& expected,
                          const Tolerance& tolerance);

}  // namespace gradcheck::detail
