#include <algorithm>

#include <fnmatch.h>

#include <gradcheck/compare/manifest_of.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/io/checkpoint.hpp>

namespace gradcheck {

Manifest detail::manifest_of(const StoredTensors& tensors) {
  std::vector<Manifest::Entry> entries;
  entries.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) entries.push_back({name, tensor.shape, tensor.dtype});
  return Manifest(std::move(entries));
}

Manifest::Manifest(std::vector<Entry> entries) : entries_(std::move(entries)) {
  std::ranges::sort(entries_, {}, &Entry::name);
  if (const auto twice = std::ranges::adjacent_find(entries_, {}, &Entry::name);
      twice != entries_.end())
    detail::throw_error("duplicate name '{}' in a manifest", detail::printable(twice->name));
}

Manifest Manifest::of_checkpoint(const std::string& path) {
  return detail::manifest_of(detail::open_checkpoint(path));
}

Manifest Manifest::of_tensors(const NamedViews& tensors) {
  Manifest manifest;
  for (const auto& [name, view] : tensors)
    manifest.entries_.push_back({name, view.shape(), view.dtype()});
  return manifest;
}

Manifest Manifest::of_tensors(const NamedTensors& tensors) {
  return of_tensors(NamedViews(tensors.begin(), tensors.end()));
}

Manifest Manifest::with_allowed_extra(const std::string& pattern) const {
  Manifest copy = *this;
  if (std::ranges::count(allowed_extra_, pattern) == 0) copy.allowed_extra_.push_back(pattern);
  return copy;
}

std::vector<Finding> Manifest::audit(const Manifest& actual) const {
  std::vector<Finding> findings;
  auto held = actual.entries_.begin();
  const auto take_extra = [&] {
    const Entry& entry = *held++;
    const auto allows = [&](const std::string& pattern) {
      return fnmatch(pattern.c_str(), entry.name.c_str(), 0) == 0;
    };
    if (std::ranges::none_of(allowed_extra_, allows))
      findings.emplace_back(Extra{entry.name, entry.shape, entry.dtype});
  };
  for (const auto& [name, shape, dtype] : entries_) {
    while (held != actual.entries_.end() && held->name < name) take_extra();
    if (held == actual.entries_.end() || held->name != name) {
      findings.emplace_back(Missing{name, shape, dtype});
      continue;
    }
    if (held->shape != shape) findings.emplace_back(ShapeMismatch{name, shape, held->shape});
    if (held->dtype != dtype) findings.emplace_back(DtypeMismatch{name, dtype, held->dtype});
    ++held;
  }
  while (held != actual.entries_.end()) take_extra();
  return findings;
}

}  // namespace gradcheck
