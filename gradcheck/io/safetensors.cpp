// A file is a little-endian 64-bit length, a JSON header of that length, then the tensors' bytes.
#include <algorithm>
#include <array>
#include <bit>
#include <filesystem>
#include <fstream>

#include <nlohmann/json.hpp>

#include <gradcheck/core/text.hpp>
#include <gradcheck/device/host_memory.hpp>
#include <gradcheck/io/atomic_file.hpp>
#include <gradcheck/io/safetensors.hpp>

namespace gradcheck {
namespace {

static_assert(std::endian::native == std::endian::little);

using detail::throw_error;
using Json = nlohmann::json;

constexpr std::uint64_t kLongestHeader = 100'000'000;  // The format's own limit.

// In the order of DType. The format has no c128.
constexpr std::array<std::string_view, 12> kDTypeNames{"F64", "F32", "F16", "BF16", "I64", "I32",
                                                       "I16", "I8",  "U8",  "BOOL", "",    "C64"};

struct Entry {
  std::string name;
  DType dtype;
  Shape shape;
  std::uint64_t begin;
  std::uint64_t end;
};

bool is_list_of_counts(const Json& entry, const char* key) {
  return entry.contains(key) && entry[key].is_array() &&
         std::ranges::all_of(entry[key], &Json::is_number_unsigned);
}

Entry read_entry(const std::string& name, const Json& entry) {
  if (!entry.contains("dtype") || !entry["dtype"].is_string() ||
      !is_list_of_counts(entry, "shape") || !is_list_of_counts(entry, "data_offsets") ||
      entry["data_offsets"].size() != 2) {
    throw_error("the header lacks a valid dtype, shape or data_offsets for tensor '{}'", name);
  }
  const auto dtype_name = entry["dtype"].get<std::string>();
  const auto position = std::ranges::find(kDTypeNames, dtype_name) - kDTypeNames.begin();
  if (position == std::ssize(kDTypeNames) || dtype_name.empty()) {
    std::vector<std::string_view> known(kDTypeNames.begin(), kDTypeNames.end());
    std::erase(known, "");
    throw_error("tensor '{}' has dtype {}; expected one of: {}", name, dtype_name,
                detail::join(known, ", "));
  }
  Entry parsed{name, static_cast<DType>(position), Shape(entry["shape"].get<std::vector<Index>>()),
               entry["data_offsets"][0], entry["data_offsets"][1]};
  const std::uint64_t bytes = parsed.shape.size() * size_of(parsed.dtype);
  if (parsed.end < parsed.begin || parsed.end - parsed.begin != bytes) {
    throw_error("tensor '{}' of shape {} takes {} bytes, but its offsets are {} to {}", name,
                to_string(parsed.shape), bytes, parsed.begin, parsed.end);
  }
  return parsed;
}

// The entries in the order of their bytes, which they must cover exactly.
std::vector<Entry> read_header(const std::string& text, std::uint64_t data_size,
                               TensorFileMetadata& metadata) {
  const Json header = Json::parse(text, nullptr, false);
  if (!header.is_object()) throw Error("the safetensors header is not a JSON object");
  std::vector<Entry> entries;
  for (const auto& [name, entry] : header.items()) {
    if (name != "__metadata__") {
      entries.push_back(read_entry(name, entry));
      continue;
    }
    for (const auto& [key, value] : entry.items()) {
      if (value.is_string()) metadata[key] = value;
    }
  }
  std::ranges::sort(entries, {}, [](const Entry& e) { return std::pair(e.begin, e.end); });
  std::uint64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != end) throw_error("tensor '{}' overlaps another or leaves a gap", entry.name);
    end = entry.end;
  }
  if (end != data_size) {
    throw_error("the file is {}: its header describes {} bytes of tensors, and it holds {}",
                end > data_size ? "truncated" : "too long", end, data_size);
  }
  return entries;
}

NamedTensors read_file(const std::string& path, TensorFileMetadata& metadata) {
  std::error_code error;
  const std::uint64_t size = std::filesystem::file_size(path, error);
  if (error) throw Error(error.message());
  if (static_cast<double>(size) > detail::host_memory_limit()) {
    throw Error("the file is larger than this machine's memory");
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) throw Error("cannot open the file");
  const auto read = [&](void* into, std::uint64_t bytes) {
    return !file.read(static_cast<char*>(into), static_cast<std::streamsize>(bytes)).fail();
  };

  std::uint64_t length = 0;
  if (!read(&length, sizeof(length)) || length > kLongestHeader || length > size - sizeof(length)) {
    throw Error("not a safetensors file, or one that is truncated inside its header");
  }
  std::string header(length, ' ');
  read(header.data(), length);

  NamedTensors tensors;
  for (const Entry& entry : read_header(header, size - sizeof(length) - length, metadata)) {
    Tensor& tensor = tensors[entry.name] = Tensor(entry.dtype, entry.shape);
    if (!read(tensor.bytes().data(), tensor.bytes().size())) {
      throw_error("cannot read tensor '{}'", entry.name);
    }
    if (entry.dtype == DType::Bool) {
      for (std::byte& flag : tensor.bytes()) flag = std::min(flag, std::byte{1});
    }
  }
  return tensors;
}

}  // namespace

NamedTensors read_safetensors(const std::string& path) {
  TensorFileMetadata ignored;
  return read_safetensors(path, ignored);
}

NamedTensors read_safetensors(const std::string& path, TensorFileMetadata& metadata) {
  try {
    return read_file(path, metadata);
  } catch (const Error& error) {
    throw_error("{}: {}", path, error.what());
  }
}

void write_safetensors(const std::string& path, const NamedTensors& tensors,
                       const TensorFileMetadata& metadata) {
  Json header = Json::object();
  if (!metadata.empty()) header["__metadata__"] = metadata;
  std::uint64_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.dtype() == DType::C128)
      throw_error("{}: safetensors cannot hold the c128 tensor '{}'; write its parts()", path,
                  name);
    header[name] = {{"dtype", kDTypeNames.at(static_cast<std::size_t>(tensor.dtype()))},
                    {"shape", tensor.shape().extents()},
                    {"data_offsets", {offset, offset + tensor.bytes().size()}}};
    offset += tensor.bytes().size();
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');  // Aligns the data for readers that map the file.
  const std::uint64_t length = text.size();

  detail::AtomicFile file(path);
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(std::as_bytes(std::span(text)));
  for (const auto& entry : tensors) file.write(entry.second.bytes());
  file.commit();
}

}  // namespace gradcheck
