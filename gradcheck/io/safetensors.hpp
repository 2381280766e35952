// Reading and writing safetensors files.
#pragma once

#include <map>
#include <string>

#include <gradcheck/core/tensor.hpp>

namespace gradcheck {

using TensorFileMetadata = std::map<std::string, std::string>;

/// Every tensor of a file. Throws an Error that names the file and the damage.
NamedTensors read_safetensors(const std::string& path);

/// The same, and the header's `__metadata__`.
NamedTensors read_safetensors(const std::string& path, TensorFileMetadata& metadata);

void write_safetensors(const std::string& path, const NamedTensors& tensors,
                       const TensorFileMetadata& metadata = {});

}  // namespace gradcheck
