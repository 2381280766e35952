// Comparing with what a file holds. Private.
#pragma once

#include <gradcheck/compare/comparison.hpp>
#include <gradcheck/io/tensor_file.hpp>

namespace gradcheck::detail {

/// A headerless file takes the shape of `actual`. Throws if it has another number of elements.
Comparison compare_with_file(const StoredTensor& actual, const TensorFile& expected,
                             const std::optional<std::string>& name, const Tolerance& tolerance);

}  // namespace gradcheck::detail
