#include <gradcheck/core/parse.hpp>
#include <gradcheck/core/random.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/report/report.hpp>

namespace gradcheck::detail {

Shard Shard::parse(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, "/");
  const Shard shard{parse_number<Index>(parts.front()).value_or(0),
                    parse_number<Index>(parts.back()).value_or(0)};
  if (parts.size() != 2 || shard.index < 1 || shard.index > shard.count)
    throw_error("expected a shard I/N with I from 1 to N, such as 2/4, got '{}'", text);
  return shard;
}

// A name that is read back from a report must stay in its shard.
bool Shard::owns(const std::string& name) const {
  return Random(0).stream(as_stored(name)).below(count, 0) == index - 1;
}

}  // namespace gradcheck::detail
