// Named tensors in one safetensors file, or in several. Private.
#pragma once

#include <filesystem>

#include <gradcheck/io/stored_tensor.hpp>

namespace gradcheck::detail {

/// Takes a safetensors file, an index.json, or a folder: its index, or else all its .safetensors
/// files. Reads headers only. An Error names the file at fault.
StoredTensors open_checkpoint(const std::filesystem::path& path);

}  // namespace gradcheck::detail
