// The pieces of a JSON report, which replay files share. Private.
#pragma once

#include <nlohmann/json.hpp>

#include <gradcheck/core/text.hpp>
#include <gradcheck/io/json_text.hpp>
#include <gradcheck/report/report.hpp>

namespace gradcheck::detail {

using Json = nlohmann::ordered_json;

inline constexpr int kReportFormat = 1;
/// One letter for each level of an ErrorMap, from kUnmeasured on.
inline constexpr std::string_view kLevelLetters = ".0123456789abc";

Json json_of(const Attrs& attrs);
Json json_of(const std::vector<Shape>& shapes);
Json json_of(const Report& report);
/// Indented. Bytes that are not UTF-8 become U+FFFD.
std::string text_of(const Json& json);

/// These throw if `json` is of another form.
Attrs attrs_from(const Json& json);
std::vector<Shape> shapes_from(const Json& json);

/// Reads the name of a value up to `last`.
template <class Enum>
Enum enum_from(const Json& json, std::string_view kind, Enum last) {
  std::vector<std::string> known;
  for (int i = 0; i <= static_cast<int>(last); ++i) {
    known.push_back(to_string(static_cast<Enum>(i)));
    if (known.back() == json.get_ref<const std::string&>()) return static_cast<Enum>(i);
  }
  throw Error(unknown_name(kind, json.get<std::string>(), known));
}

}  // namespace gradcheck::detail
