// An op's named settings, such as an axis or an epsilon.
#pragma once

#include <concepts>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <gradcheck/core/shape.hpp>

namespace gradcheck {

/// A flag, an integer, a number, a text or a list of integers.
class AttrValue {
 public:
  using Variant = std::variant<bool, Index, double, std::string, std::vector<Index>>;

  AttrValue(bool flag) : value_(flag) {}
  template <std::integral Integer>
  AttrValue(Integer integer) : value_(static_cast<Index>(integer)) {}
  AttrValue(double number) : value_(number) {}
  AttrValue(const char* text) : value_(std::string(text)) {}
  AttrValue(std::string text) : value_(std::move(text)) {}
  AttrValue(std::vector<Index> integers) : value_(std::move(integers)) {}
  AttrValue(std::initializer_list<Index> integers) : value_(std::vector(integers)) {}
  /// Any other pointer would become a flag.
  AttrValue(const void*) = delete;

  const Variant& variant() const { return value_; }
  bool operator==(const AttrValue&) const = default;

 private:
  Variant value_;
};

/// The command line's form: "true", "-1", "1e-05", "mean", "2,2".
std::string to_string(const AttrValue& value);

/// Each getter throws if the name is unknown or the value is of another kind.
class Attrs {
 public:
  using Map = std::map<std::string, AttrValue, std::less<>>;

  Attrs() = default;
  Attrs(std::initializer_list<Map::value_type> values) : values_(values) {}

  bool flag(std::string_view name) const;
  Index integer(std::string_view name) const;
  /// Reads an integer too.
  double number(std::string_view name) const;
  const std::string& text(std::string_view name) const;
  const std::vector<Index>& integers(std::string_view name) const;

  const AttrValue& at(std::string_view name) const;
  bool contains(std::string_view name) const { return values_.contains(name); }
  bool empty() const { return values_.empty(); }
  Map::const_iterator begin() const { return values_.begin(); }
  Map::const_iterator end() const { return values_.end(); }

  void set(const std::string& name, AttrValue value);
  /// Replaces an existing value with one of the same kind. Text is parsed as that kind.
  void replace(const std::string& name, const AttrValue& value);

  bool operator==(const Attrs&) const = default;

 private:
  Map values_;
};

/// "axis=0 keepdim=true".
std::string to_string(const Attrs& attrs);

}  // namespace gradcheck
