// The named choices behind a fuzzed case's shapes and attributes. Private.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <gradcheck/core/random.hpp>

namespace gradcheck::detail {

/// One number, or the extents of a shape.
struct Choice {
  enum class Kind : std::uint8_t { Integer, Extents };

  Index simplest() const { return std::clamp<Index>(kind == Kind::Extents ? 1 : 0, least, most); }
  bool is_simplest() const { return values == std::vector<Index>(fewest_values, simplest()); }
  bool operator==(const Choice&) const = default;

  Kind kind;
  Index least;
  Index most;
  int fewest_values = 1;
  int most_values = 1;
  std::vector<Index> values{};
};

using Choices = std::map<std::string, Choice>;

/// Repeats the choices that it is given, as far as their bounds allow. It makes any other at
/// random, or with no generator takes the simplest.
class Chooser {
 public:
  explicit Chooser(Choices given, std::optional<Random> random = std::nullopt)
      : given_(std::move(given)), random_(random) {}

  /// `choice` has no values yet. Throws if its bounds are out of order.
  const std::vector<Index>& choose(const std::string& name, Choice choice);
  const Choices& made() const { return made_; }

 private:
  Choices given_;
  std::optional<Random> random_;
  Choices made_;
};

}  // namespace gradcheck::detail
