// A file of tensors in whichever format it has. Private.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include <gradcheck/io/stored_tensor.hpp>

namespace gradcheck::detail {

/// Raw is headerless row-major f32. Named is a checkpoint.
enum class FileKind : std::uint8_t { Raw, Npy, Named };

struct TensorFile {
  /// Goes by the name's ending, and else by the first bytes. An Error names the file.
  static TensorFile open(const std::filesystem::path& path);

  /// The tensor of this name, or with none the only one. The other kinds need no name.
  const StoredTensor& tensor(const std::optional<std::string>& name) const;

  std::string path;
  FileKind kind;
  /// A raw file's one tensor is a vector.
  StoredTensors tensors;
};

/// Writes the file that open() would read this tensor from. A safetensors file keeps its other
/// tensors and its metadata. A file that holds no tensor is not replaced.
void record_tensor(const std::filesystem::path& path, const std::optional<std::string>& name,
                   const ConstTensorView& tensor);

}  // namespace gradcheck::detail
