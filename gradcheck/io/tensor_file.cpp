#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <mutex>

#include <gradcheck/core/text.hpp>
#include <gradcheck/io/checkpoint.hpp>
#include <gradcheck/io/formats.hpp>
#include <gradcheck/io/npy.hpp>
#include <gradcheck/io/tensor_file.hpp>

namespace gradcheck::detail {
namespace {

namespace fs = std::filesystem;

// Any bytes can be read as f32, and two such files might even be close.
constexpr std::array kOtherFormats{".bf16", ".csv", ".f16", ".f64", ".gguf", ".gz",
                                   ".h5",   ".i32", ".i64", ".npz", ".onnx", ".pkl",
                                   ".pt",   ".pth", ".tsv", ".txt", ".zip"};

// f32 values are all but never made of these characters alone.
bool starts_like_text(std::string_view bytes) {
  const std::string_view start = bytes.substr(0, 64);
  return start.find_first_not_of("0123456789+-.eE,;[] \t\r\n") == std::string_view::npos &&
         start.find_first_of(" \t\n") != std::string_view::npos && start.size() >= 8;
}

// Integers of under 2^23 read as subnormal floats, which any tolerance finds close.
bool starts_like_integers(std::string_view bytes) {
  std::array<std::int32_t, 64> words{};
  bytes.copy(reinterpret_cast<char*>(words.data()), sizeof(words));
  return std::ranges::count_if(words, [](std::int32_t word) { return word != 0; }) > 1 &&
         std::ranges::all_of(words, [](std::int32_t word) { return word >= 0 && word < 1 << 23; });
}

bool is_sharded(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored) || path.extension() == ".json";
}

FileKind kind_of(const fs::path& path, std::string_view bytes) {
  const std::string ending = lower_case(path.extension().string());
  if (ending == ".npy" || starts_like_npy(bytes)) return FileKind::Npy;
  if (ending == ".safetensors" || starts_like_safetensors(bytes)) return FileKind::Named;
  if (std::ranges::count(kOtherFormats, ending) > 0 || bytes.starts_with("PK\x03\x04") ||
      starts_like_text(bytes))
    throw Error(
        "expected headerless f32, .npy or safetensors, not text, an archive, a pickle or another "
        "dtype");
  return FileKind::Raw;
}

StoredTensor parse_raw(const MappedFile& file) {
  if (starts_like_integers(file.bytes))
    throw Error(
        "read as f32, it starts with only subnormal values; if it holds integers, save it as .npy");
  if (file.bytes.size() % sizeof(float) != 0) {
    throw_error("{} bytes are no whole number of f32 values; is it truncated, or of another type?",
                file.bytes.size());
  }
  return {DType::F32,
          {static_cast<Index>(file.bytes.size() / sizeof(float))},
          reinterpret_cast<const std::byte*>(file.bytes.data()),
          file.owner};
}

// Floats may round, but nothing may become another integer or an infinity.
Tensor as_f32(const Tensor& tensor) {
  Tensor narrow = tensor.to(DType::F32);
  for (Index i = 0; tensor.dtype() != DType::F32 && i < tensor.size(); ++i) {
    const double value = tensor.at(i);
    if (is_float(tensor.dtype()) ? std::isinf(narrow.at(i)) != std::isinf(value)
                                 : std::abs(value) > 0x1p24)
      throw_error("f32 cannot hold the value {}; record to .npy or safetensors", value);
  }
  return narrow;
}

// A headerless file has only its size and its values to be known by. Text has no control characters
// and few bytes past ASCII, and other data reads as many values that no computation gives.
bool may_be_raw(std::string_view bytes, std::size_t new_size) {
  constexpr std::size_t kWords = 1024;
  const std::string_view start = bytes.substr(0, kWords * sizeof(float));
  const auto is_control = [](unsigned char c) { return c < ' ' && std::isspace(c) == 0; };
  const auto is_ascii = [](unsigned char c) { return c < 0x80; };
  const bool is_text = std::ranges::none_of(start, is_control) &&
                       8 * std::ranges::count_if(start, is_ascii) > 7 * std::ssize(start);
  // One value may look like text by chance.
  if (bytes.size() == new_size && (!is_text || new_size == sizeof(float))) return true;
  if (is_text || bytes.size() % sizeof(float) != 0) return false;
  std::array<float, kWords> values{};
  start.copy(reinterpret_cast<char*>(values.data()), start.size());
  const auto is_unlikely = [](float value) {
    const float size = std::abs(value);  // Masks hold the largest value.
    return size > 0 && (size < 0x1p-80F || (size > 0x1p48F && size < 0x1p127F));
  };
  return 16 * sizeof(float) * std::ranges::count_if(values, is_unlikely) <= start.size();
}

void require_replaceable(const MappedFile& old, FileKind kind, const Shape& shape) {
  if (old.bytes.empty() || kind == FileKind::Named) return;  // Its tensors are read, to be kept.
  if (kind == FileKind::Npy) {
    naming("it is not replaced", [&] { parse_npy(old); });
  } else if (!may_be_raw(old.bytes, shape.size() * sizeof(float))) {
    throw Error("it does not look like headerless f32, so it is not replaced; delete it first");
  }
}

void record_named(const fs::path& path, const MappedFile& old,
                  const std::optional<std::string>& name, const ConstTensorView& tensor) {
  SafetensorsFile contents = naming(path.string(), [&] {
    if (!name) throw Error("a tensor in a safetensors file needs a name: use with_tensor()");
    return old.bytes.empty() ? SafetensorsFile() : parse_safetensors(old);
  });
  contents.tensors.insert_or_assign(*name, StoredTensor::of(tensor));
  write_safetensors_file(path, contents);
}

}  // namespace

TensorFile TensorFile::open(const fs::path& path) {
  if (is_sharded(path)) return {path, FileKind::Named, open_checkpoint(path)};
  return naming(path.string(), [&]() -> TensorFile {
    const MappedFile file = MappedFile::open(path);
    const FileKind kind = kind_of(path, file.bytes);
    if (kind == FileKind::Named) return {path, kind, parse_safetensors(file).tensors};
    return {path, kind, {{"", kind == FileKind::Npy ? parse_npy(file) : parse_raw(file)}}};
  });
}

const StoredTensor& TensorFile::tensor(const std::optional<std::string>& name) const {
  if (kind != FileKind::Named || (!name && tensors.size() == 1)) return tensors.begin()->second;
  if (!name)
    throw_error("{}: it has {}; name one with --tensor or with_tensor()", path,
                count_of(std::ssize(tensors), "tensor"));
  if (const auto found = tensors.find(*name); found != tensors.end()) return found->second;
  throw_error("{}: {}", path, unknown_name("tensor", *name, keys_of(tensors)));
}

void record_tensor(const fs::path& path, const std::optional<std::string>& name,
                   const ConstTensorView& tensor) {
  static std::mutex mutex;  // Two threads may add to one file.
  const std::scoped_lock lock(mutex);
  MappedFile old;
  const FileKind kind = naming(path.string(), [&] {
    if (is_sharded(path)) throw Error("expected one file to record to, not a folder or an index");
    std::error_code ignored;  // Writing gives the cause.
    if (fs::is_regular_file(path, ignored)) old = MappedFile::open(path);
    fs::create_directories(path.parent_path(), ignored);
    const FileKind found = kind_of(path, old.bytes);
    require_replaceable(old, found, tensor.shape());
    return found;
  });
  if (kind == FileKind::Named) return record_named(path, old, name, tensor);
  if (kind == FileKind::Npy) return write_npy(path, tensor);
  const Tensor values = naming(path.string(), [&] { return as_f32(to_host(tensor)); });
  AtomicFile file(path);
  file.write(values.bytes());
  file.commit();
}

}  // namespace gradcheck::detail
