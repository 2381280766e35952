// The manifest of tensors that are open already. Private.
#pragma once

#include <gradcheck/compare/manifest.hpp>
#include <gradcheck/io/stored_tensor.hpp>

namespace gradcheck::detail {

Manifest manifest_of(const StoredTensors& tensors);

}  // namespace gradcheck::detail
