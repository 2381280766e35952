// Reading and writing NumPy's .npy files.
#pragma once

#include <string>

#include <gradcheck/device/view.hpp>

namespace gradcheck {

/// Versions 1 to 3, in either order and either byte order. An array of two-byte voids is bf16, as
/// ml_dtypes saves it. Throws an Error that names the file and the damage.
Tensor read_npy(const std::string& path);

/// NumPy has no bf16, so that is written as f32, which holds it exactly.
void write_npy(const std::string& path, const ConstTensorView& tensor);

}  // namespace gradcheck
