// One of several parts of a run. Private.
#pragma once

#include <string>
#include <string_view>

#include <gradcheck/core/shape.hpp>

namespace gradcheck::detail {

struct Shard {
  /// Reads "2/4".
  static Shard parse(std::string_view text);

  /// It depends on the name alone, so work that is added moves no other to another shard.
  bool owns(const std::string& name) const;

  /// From 1.
  Index index = 1;
  Index count = 1;
};

}  // namespace gradcheck::detail
