// One of several parts of a run. Private.
#pragma once

#include <string_view>

#include <gradcheck/core/random.hpp>

namespace gradcheck::detail {

struct Shard {
  /// Reads "2/4".
  static Shard parse(std::string_view text);

  /// It depends on the name alone, so work that is added moves no other to another shard.
  bool owns(std::string_view name) const {
    return Random(0).stream(name).below(count, 0) == index - 1;
  }

  /// From 1.
  Index index = 1;
  Index count = 1;
};

}  // namespace gradcheck::detail
