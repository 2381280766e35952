// JSON from files, within limits. Private.
#pragma once

#include <string_view>

#include <nlohmann/json.hpp>

#include <gradcheck/core/error.hpp>
#include <gradcheck/core/shape.hpp>

namespace gradcheck::detail {

/// The limit of a safetensors header, which manifests and indices share.
inline constexpr std::size_t kLongestJson = 100'000'000;
inline constexpr std::size_t kDeepestJson = 32;

/// Throws an Error past those limits, and for a key that an object has twice.
nlohmann::json parse_json(std::string_view text);

/// On one line. Throws an Error if a string is not UTF-8.
std::string json_text(const nlohmann::json& value);

/// These throw an Error that says what is missing or of another type.
const nlohmann::json& member(const nlohmann::json& object, const char* key);
const std::string& text_member(const nlohmann::json& object, const char* key);
std::vector<Index> counts_member(const nlohmann::json& object, const char* key);

/// Throws unless this version reads the `format` of a `kind` of file.
void require_format(Index format, std::string_view kind, int newest);
template <class Json>
void require_format(const Json& file, std::string_view kind, int newest) {
  const bool has_one = file.contains("format");
  if (has_one && !file["format"].is_number_integer())
    throw Error("expected a whole number for \"format\"");
  require_format(has_one ? file["format"].template get<Index>() : Index{0}, kind, newest);
}

}  // namespace gradcheck::detail
