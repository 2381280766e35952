#include <array>

#include <gradcheck/core/attrs.hpp>
#include <gradcheck/core/parse.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck {
namespace {

using Integers = std::vector<Index>;

[[noreturn]] void throw_wrong_kind(std::string_view name, const AttrValue& expected,
                                   const AttrValue& given) {
  constexpr std::array kKinds{"true or false", "an integer", "a number", "a text",
                              "a list of integers"};
  detail::throw_error("attribute '{}': expected {}, got '{}'", name,
                      kKinds.at(expected.variant().index()), to_string(given));
}

template <class T>
const T& get(const Attrs& attrs, std::string_view name) {
  const AttrValue& value = attrs.at(name);
  if (!std::holds_alternative<T>(value.variant())) throw_wrong_kind(name, T{}, value);
  return std::get<T>(value.variant());
}

template <class T>
std::optional<AttrValue> parse(const std::string& text) {
  if constexpr (std::is_same_v<T, bool>) {
    if (text == "true" || text == "True" || text == "1") return true;
    if (text == "false" || text == "False" || text == "0") return false;
    return std::nullopt;
  } else if constexpr (std::is_same_v<T, std::string>) {
    return text;
  } else if constexpr (std::is_same_v<T, Integers>) {
    Integers integers;
    if (text.empty()) return integers;
    for (const std::string_view word : detail::split(text, ",x")) {
      const auto integer = detail::parse_number<Index>(word);
      if (!integer) return std::nullopt;
      integers.push_back(*integer);
    }
    return integers;
  } else {
    return detail::parse_number<T>(text);
  }
}

}  // namespace

std::string to_string(const AttrValue& value) {
  return std::visit(
      []<class T>(const T& held) {
        if constexpr (std::is_same_v<T, Integers>) {
          return detail::join(held, ",");
        } else {
          return fmt::format("{}", held);
        }
      },
      value.variant());
}

bool Attrs::flag(std::string_view name) const { return get<bool>(*this, name); }

Index Attrs::integer(std::string_view name) const { return get<Index>(*this, name); }

double Attrs::number(std::string_view name) const {
  const Index* const integer = std::get_if<Index>(&at(name).variant());
  return integer != nullptr ? static_cast<double>(*integer) : get<double>(*this, name);
}

const std::string& Attrs::text(std::string_view name) const {
  return get<std::string>(*this, name);
}

const Integers& Attrs::integers(std::string_view name) const { return get<Integers>(*this, name); }

const AttrValue& Attrs::at(std::string_view name) const {
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  throw Error(detail::unknown_name("attribute", name, detail::keys_of(values_)));
}

void Attrs::set(const std::string& name, AttrValue value) {
  values_.insert_or_assign(name, std::move(value));
}

void Attrs::replace(const std::string& name, const AttrValue& value) {
  const AttrValue& old = at(name);
  // Going through text also turns an integer into a number, or into a list of one.
  const auto converted =
      std::visit([&]<class T>(const T&) { return parse<T>(to_string(value)); }, old.variant());
  if (!converted) throw_wrong_kind(name, old, value);
  set(name, *converted);
}

std::string to_string(const Attrs& attrs) {
  return detail::join(attrs, " ",
                      [](const auto& attr) { return attr.first + "=" + to_string(attr.second); });
}

}  // namespace gradcheck
