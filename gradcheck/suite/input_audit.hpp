// Whether the tensors of a file fit an op. Private.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <gradcheck/io/stored_tensor.hpp>
#include <gradcheck/op/op.hpp>

namespace gradcheck::detail {

/// The names under which a file holds a case's tensors.
struct InputNames {
  std::vector<std::string> inputs;
  std::vector<std::string> upstream;
};

/// Throws an Error with a line for each Finding if they do not fit. Reads no values. `attrs` are
/// complete, and `dtype` is the case's.
InputNames audit_inputs(const Op& op, const Attrs& attrs, DType dtype,
                        const StoredTensors& tensors);

/// The name that the file has for each input, or should have.
std::vector<std::string> input_names_in(const StoredTensors& tensors, const Op& op);

}  // namespace gradcheck::detail
