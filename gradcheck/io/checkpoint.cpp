#include <algorithm>
#include <set>

#include <gradcheck/core/text.hpp>
#include <gradcheck/io/checkpoint.hpp>
#include <gradcheck/io/formats.hpp>
#include <gradcheck/io/json_text.hpp>

namespace gradcheck::detail {
namespace {

namespace fs = std::filesystem;

StoredTensors open_shard(const fs::path& path) {
  return naming(printable(path.string()),
                [&] { return parse_safetensors(MappedFile::open(path)).tensors; });
}

void add_shard(StoredTensors& all, StoredTensors shard, const fs::path& path) {
  all.merge(shard);
  if (!shard.empty()) {
    throw_error(
        "{}: duplicate name '{}', which another file has too; if they are variants, name one file",
        printable(path.string()), printable(shard.begin()->first));
  }
}

StoredTensors open_indexed(const fs::path& index) {
  std::map<std::string, std::vector<std::string>> names_by_shard;
  for (const auto& [name, shard] :
       naming(index.string(), [&] { return parse_shard_index(MappedFile::open(index).bytes); }))
    names_by_shard[shard].push_back(name);

  StoredTensors all;
  for (const auto& [file, names] : names_by_shard) {
    const fs::path path = index.parent_path() / file;
    StoredTensors shard = open_shard(path);
    for (const std::string& name : names) {
      if (shard.contains(name)) continue;
      throw_error("{}: it puts '{}' in {}, which has no such tensor", index.string(),
                  printable(name), printable(file));
    }
    add_shard(all, std::move(shard), path);
  }
  return all;
}

StoredTensors open_folder(const fs::path& folder) {
  std::set<std::string> indices;
  std::set<std::string> shards;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.')) continue;  // As macOS's ._ files are.
    if (name.ends_with(".safetensors")) shards.insert(name);
    if (name == "index.json" ||
        (name.ends_with(".json") && name.find(".safetensors.index.") != std::string::npos))
      indices.insert(name);
  }
  if (error) throw_error("{}: {}", folder.string(), error.message());
  if (indices.size() > 1) {
    throw_error("{}: it has several indices; name one of: {}", folder.string(),
                join(indices, ", ", printable));
  }
  if (!indices.empty()) return open_indexed(folder / *indices.begin());
  if (shards.empty()) throw_error("{}: the folder has no .safetensors file", folder.string());
  StoredTensors all;
  for (const std::string& shard : shards)
    add_shard(all, open_shard(folder / shard), folder / shard);
  return all;
}

// By its text alone: a download cache has links to files elsewhere.
bool stays_in_folder(const fs::path& path) {
  return !path.empty() && path.is_relative() && *path.begin() != "..";
}

}  // namespace

std::map<std::string, std::string> parse_shard_index(std::string_view text) {
  const nlohmann::json index = parse_json(text);
  if (!index.contains("weight_map") || !index["weight_map"].is_object()) {
    throw_error(
        "expected a checkpoint, but this is {}",
        index.contains("tensors") ? "a manifest" : "no shard index: it has no \"weight_map\"");
  }
  const nlohmann::json& weights = index["weight_map"];
  std::map<std::string, std::string> shards;
  for (const auto& [name, value] : weights.items()) {
    if (!value.is_string()) throw_error("expected a file's name for '{}'", printable(name));
    const auto& file = value.get_ref<const std::string&>();
    const fs::path path = fs::path(file).lexically_normal();
    if (!stays_in_folder(path) || file.find('\0') != std::string::npos)
      throw_error("the shard path '{}' leaves its folder", printable(file));
    shards.emplace_hint(shards.end(), name, path);
  }
  return shards;
}

StoredTensors open_checkpoint(const fs::path& path) {
  std::error_code ignored;  // Opening it gives the cause.
  if (fs::is_directory(path, ignored)) return open_folder(path);
  return path.extension() == ".json" ? open_indexed(path) : open_shard(path);
}

}  // namespace gradcheck::detail
