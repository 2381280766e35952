// Ops and properties by name: the built-in ones, and those of plug-ins.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <gradcheck/op/op.hpp>

namespace gradcheck {

class GradientProperty;

class Registry {
 public:
  /// The op catalogue and the built-in properties. Copy it to add your own.
  static const Registry& builtin();

  /// A built-in of the same name gives way, unless it is a default property. A name that is
  /// otherwise taken is an error.
  void add(const Op& op);
  void add(const GradientProperty& property);

  /// Runs a shared library's GRADCHECK_PLUGIN function, and gives the names of the ops that it
  /// added. If that fails, the registry stays as it was. The library is never unloaded.
  std::vector<std::string> load_plugin(const std::string& path);

  /// An unknown name is an error that suggests the nearest.
  const Op& op(std::string_view name) const;
  const GradientProperty& property(std::string_view name) const;

  /// In alphabetical order.
  std::vector<std::string> op_names() const;
  std::vector<std::string> property_names() const;

 private:
  std::map<std::string, Op, std::less<>> ops_;
  std::map<std::string, std::shared_ptr<const GradientProperty>, std::less<>> properties_;
  /// While the catalogue or a plug-in registers itself: "" or the plug-in's path.
  std::optional<std::string> source_;
};

/// An op of the built-in catalogue.
Op catalogue(std::string_view name);

}  // namespace gradcheck
