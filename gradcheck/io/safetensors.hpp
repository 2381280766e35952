// Reading and writing safetensors files.
#pragma once

#include <map>
#include <string>

#include <gradcheck/core/tensor.hpp>

namespace gradcheck {

using NamedTensors = std::map<std::string, Tensor>;

/// Every tensor of a file. Throws an Error that names the file and the damage.
NamedTensors read_safetensors(const std::string& path);

void write_safetensors(const std::string& path, const NamedTensors& tensors);

}  // namespace gradcheck
