// The tensors that a checkpoint should hold.
#pragma once

#include <initializer_list>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include <gradcheck/compare/finding.hpp>
#include <gradcheck/device/view.hpp>

namespace gradcheck {

class Manifest {
 public:
  struct Entry {
    bool operator==(const Entry&) const = default;

    std::string name;
    Shape shape;
    StoredDType dtype;
  };

  Manifest() = default;
  /// A name that comes twice is an error.
  Manifest(std::initializer_list<Entry> entries) : Manifest(std::vector(entries)) {}
  explicit Manifest(std::vector<Entry> entries);

  /// What a safetensors file holds, or a sharded one, given by its index.json or its folder. It
  /// reads headers only.
  static Manifest of_checkpoint(const std::string& path);
  static Manifest of_tensors(const NamedViews& tensors);
  static Manifest of_tensors(const NamedTensors& tensors);

  static Manifest from_json(std::string_view text);
  std::string to_json() const;
  static Manifest read(const std::string& path);
  void write(const std::string& path) const;

  /// Lets a checkpoint have other tensors whose names match a shell pattern, as "*.inv_freq".
  [[nodiscard]] Manifest with_allowed_extra(const std::string& pattern) const;

  /// In the order of their names.
  std::vector<Entry> entries() const { return entries_; }
  std::vector<std::string> allowed_extra() const { return allowed_extra_; }

  /// Every finding, in the order of the names, and for one name the shape before the dtype.
  [[nodiscard]] std::vector<Finding> audit(const Manifest& actual) const;
  [[nodiscard]] std::vector<Finding> audit(const std::string& checkpoint) const {
    return audit(of_checkpoint(checkpoint));
  }

  bool operator==(const Manifest&) const = default;

 private:
  std::vector<Entry> entries_;
  std::vector<std::string> allowed_extra_;
};

/// Its JSON.
std::ostream& operator<<(std::ostream& stream, const Manifest& manifest);

}  // namespace gradcheck
