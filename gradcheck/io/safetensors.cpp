// A file is a little-endian 64-bit length, a JSON header of that length, then the tensors' bytes.
#include <algorithm>
#include <cstring>

#include <gradcheck/core/text.hpp>
#include <gradcheck/io/formats.hpp>
#include <gradcheck/io/json_text.hpp>

namespace gradcheck {
namespace detail {
namespace {

using nlohmann::json;

constexpr const char* kMetadata = "__metadata__";
constexpr std::size_t kHeaderStart = sizeof(std::uint64_t);

struct Stretch {
  std::size_t begin;
  std::size_t end;
  const std::string* name;
  StoredTensor* tensor;
};

std::string tensor_named(std::string_view name) {
  return fmt::format("tensor '{}'", printable(name));
}

std::uint64_t header_length(std::string_view bytes) {
  std::uint64_t length = 0;
  std::memcpy(&length, bytes.data(), sizeof(length));
  return length;
}

bool opens_an_object(std::string_view bytes) {
  const std::size_t first = bytes.find_first_not_of(" \t\r\n", kHeaderStart);
  return first != std::string_view::npos && bytes[first] == '{';
}

std::string_view header_of(std::string_view bytes) {
  if (bytes.size() <= kHeaderStart) throw Error("not a safetensors file, or a truncated one");
  if (bytes.starts_with("version https://git-lfs"))
    throw Error("a Git LFS pointer, not the file itself; run `git lfs pull`");
  if (!opens_an_object(bytes)) throw Error("not a safetensors file");
  const std::uint64_t length = header_length(bytes);
  if (length > kLongestJson)
    throw_error("a header of {} bytes is past the limit of {}", length, kLongestJson);
  if (length > bytes.size() - kHeaderStart) throw Error("the file is truncated inside its header");
  return bytes.substr(kHeaderStart, length);
}

Stretch add_tensor(const std::string& name, const json& entry, StoredTensors& tensors) {
  StoredTensor tensor{StoredDType::parse(text_member(entry, "dtype")),
                      Shape(counts_member(entry, "shape"))};
  const std::vector<Index> offsets = counts_member(entry, "data_offsets");
  const std::size_t bytes = byte_count(tensor.dtype, tensor.shape);
  if (offsets.size() != 2 || std::cmp_not_equal(offsets[1] - offsets[0], bytes)) {
    throw_error("{}{} takes {} bytes, but its offsets are [{}]", to_string(tensor.dtype),
                to_string(tensor.shape), bytes, join(offsets, ", "));
  }
  auto& added = *tensors.emplace_hint(tensors.end(), name, std::move(tensor));
  return {static_cast<std::size_t>(offsets[0]), static_cast<std::size_t>(offsets[1]), &added.first,
          &added.second};
}

// The format lets no byte belong to two tensors, or to none.
void require_exact_cover(std::vector<Stretch>& stretches, std::size_t size) {
  std::ranges::sort(stretches, {},
                    [](const Stretch& s) { return std::tie(s.begin, s.end, *s.name); });
  std::size_t end = 0;
  const std::string* last = nullptr;
  for (const Stretch& stretch : stretches) {
    if (stretch.end > size) {
      throw_error("the file is truncated, or offsets are out of range: {} ends at byte {} of {}",
                  tensor_named(*stretch.name), stretch.end, size);
    }
    if (stretch.begin < end)
      throw_error("{} overlaps {}", tensor_named(*stretch.name), tensor_named(*last));
    if (stretch.begin > end) throw_error("there is a gap before {}", tensor_named(*stretch.name));
    end = stretch.end;
    last = stretch.name;
  }
  if (end < size) {
    throw_error("the file is too long: its header describes {} bytes of tensors, and it holds {}",
                end, size);
  }
}

}  // namespace

bool starts_like_safetensors(std::string_view bytes) {
  return bytes.size() > kHeaderStart && header_length(bytes) > 0 &&
         header_length(bytes) <= kLongestJson && opens_an_object(bytes);
}

SafetensorsFile parse_safetensors(const MappedFile& file) {
  const std::string_view text = header_of(file.bytes);
  const std::string_view data = file.bytes.substr(kHeaderStart + text.size());
  const json header = naming("its header", [&] { return parse_json(text); });
  SafetensorsFile contents;
  std::vector<Stretch> stretches;
  for (const auto& item : header.items()) {
    if (item.key() != kMetadata) {
      stretches.push_back(naming(tensor_named(item.key()), [&] {
        return add_tensor(item.key(), item.value(), contents.tensors);
      }));
      continue;
    }
    for (const auto& [key, value] : item.value().items()) {
      if (value.is_string()) contents.metadata[key] = value;
    }
  }
  require_exact_cover(stretches, data.size());
  for (const Stretch& stretch : stretches) {
    stretch.tensor->data = reinterpret_cast<const std::byte*>(data.data()) + stretch.begin;
    stretch.tensor->owner = file.owner;
  }
  return contents;
}

void write_safetensors_file(const std::filesystem::path& path, const SafetensorsFile& contents) {
  // With the widest first and a padded header, each tensor is aligned for readers that map the
  // file.
  std::multimap<int, const StoredTensors::value_type*, std::greater<>> by_width;
  for (const auto& named : contents.tensors) by_width.emplace(named.second.dtype.bits(), &named);

  json header = json::object();
  if (!contents.metadata.empty()) header[kMetadata] = contents.metadata;
  std::size_t offset = 0;
  for (const auto& entry : by_width) {
    const auto& [name, tensor] = *entry.second;
    if (name == kMetadata) throw_error("{}: a tensor cannot be named {}", path.string(), name);
    if (tensor.dtype == DType::C128) {
      throw_error("{}: safetensors cannot hold the c128 {}; write its parts()", path.string(),
                  tensor_named(name));
    }
    const std::size_t begin =
        std::exchange(offset, offset + byte_count(tensor.dtype, tensor.shape));
    header[name] = {{"dtype", upper_case(to_string(tensor.dtype))},
                    {"shape", tensor.shape.extents()},
                    {"data_offsets", {begin, offset}}};
  }
  std::string text = naming(path.string(), [&] { return json_text(header); });
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const std::uint64_t length = text.size();

  AtomicFile file(path);
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(std::as_bytes(std::span(text)));
  for (const auto& entry : by_width) entry.second->second.write_to(file);
  file.commit();
}

}  // namespace detail

NamedTensors read_safetensors(const std::string& path) {
  TensorFileMetadata ignored;
  return read_safetensors(path, ignored);
}

NamedTensors read_safetensors(const std::string& path, TensorFileMetadata& metadata) {
  return detail::naming(path, [&] {
    const auto contents = detail::parse_safetensors(detail::MappedFile::open(path));
    metadata = contents.metadata;
    NamedTensors tensors;
    for (const auto& named : contents.tensors) {
      tensors[named.first] = detail::naming(detail::tensor_named(named.first),
                                            [&] { return named.second.to_tensor(); });
    }
    return tensors;
  });
}

void write_safetensors(const std::string& path, const NamedTensors& tensors,
                       const TensorFileMetadata& metadata) {
  detail::SafetensorsFile contents{{}, metadata};
  for (const auto& [name, tensor] : tensors)
    contents.tensors.emplace(name, detail::StoredTensor::of(tensor));
  detail::write_safetensors_file(path, contents);
}

}  // namespace gradcheck
