// A manifest as a file.
#include <algorithm>
#include <ostream>

#include <gradcheck/compare/manifest.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/io/atomic_file.hpp>
#include <gradcheck/io/json_text.hpp>
#include <gradcheck/io/mapped_file.hpp>

namespace gradcheck {
namespace {

using nlohmann::json;

constexpr int kManifestFormat = 1;

// A key that is misspelt would otherwise be ignored.
void require_known_keys(const json& object, const std::vector<std::string>& known) {
  for (const auto& item : object.items()) {
    if (std::ranges::count(known, item.key()) == 0)
      throw Error(detail::unknown_name("key", item.key(), known));
  }
}

Manifest::Entry entry_from(const std::string& name, const json& entry) {
  return detail::naming(fmt::format("tensor '{}'", detail::printable(name)), [&] {
    Manifest::Entry read{name, Shape(detail::counts_member(entry, "shape")),
                         StoredDType::parse(detail::text_member(entry, "dtype"))};
    if (entry.size() > 2) require_known_keys(entry, {"shape", "dtype"});
    return read;
  });
}

}  // namespace

Manifest Manifest::from_json(std::string_view text) {
  const json root = detail::parse_json(text);
  if (root.contains("format")) detail::require_format(root, "manifest", kManifestFormat);
  if (!root.contains("tensors") || !root["tensors"].is_object())
    throw Error("not a manifest: expected \"tensors\", an object with a key for each tensor");
  require_known_keys(root, {"format", "tensors", "allow_extra"});

  Manifest manifest;
  for (const auto& item : root["tensors"].items())
    manifest.entries_.push_back(entry_from(item.key(), item.value()));
  const json patterns = root.value("allow_extra", json::array());
  if (!patterns.is_array() || !std::ranges::all_of(patterns, &json::is_string))
    throw Error("expected a list of strings for \"allow_extra\"");
  patterns.get_to(manifest.allowed_extra_);
  return manifest;
}

// A line for each tensor, so that a change is easy to review.
std::string Manifest::to_json() const {
  const std::string lines = detail::join(entries_, ",", [](const Entry& entry) {
    return fmt::format("\n    {}: {{\"shape\": {}, \"dtype\": \"{}\"}}",
                       detail::json_text(entry.name), to_string(entry.shape),
                       to_string(entry.dtype));
  });
  return fmt::format(
      "{{\n  \"format\": {},\n  \"allow_extra\": {},\n  \"tensors\": {{{}\n  }}\n}}\n",
      kManifestFormat, detail::json_text(allowed_extra_), lines);
}

Manifest Manifest::read(const std::string& path) {
  return detail::naming(path, [&] { return from_json(detail::MappedFile::open(path).bytes); });
}

void Manifest::write(const std::string& path) const {
  detail::AtomicFile::write_text(path, to_json());
}

std::ostream& operator<<(std::ostream& stream, const Manifest& manifest) {
  return stream << manifest.to_json();
}

}  // namespace gradcheck
