// The parsers and writers of tensor files. A parser's Error does not name the file. Private.
#pragma once

#include <filesystem>
#include <string_view>

#include <gradcheck/io/mapped_file.hpp>
#include <gradcheck/io/safetensors.hpp>
#include <gradcheck/io/stored_tensor.hpp>

namespace gradcheck::detail {

struct SafetensorsFile {
  StoredTensors tensors;
  TensorFileMetadata metadata{};
};

/// Whether it starts with a length that fits, and a brace. f32 values all but never do.
bool starts_like_safetensors(std::string_view bytes);
/// Touches the header alone.
SafetensorsFile parse_safetensors(const MappedFile& file);
void write_safetensors_file(const std::filesystem::path& path, const SafetensorsFile& contents);

bool starts_like_npy(std::string_view bytes);
StoredTensor parse_npy(const MappedFile& file);

/// The shard of each tensor in a model.safetensors.index.json, as a path inside its folder.
std::map<std::string, std::string> parse_shard_index(std::string_view text);

}  // namespace gradcheck::detail
