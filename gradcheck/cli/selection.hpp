// What the selection flags mean.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include <gradcheck/cli/commands.hpp>
#include <gradcheck/core/parse.hpp>
#include <gradcheck/engine/config.hpp>
#include <gradcheck/report/report.hpp>

namespace gradcheck::cli {

/// The items of flags that may be repeated, or hold lists with commas. Each comes once.
template <class Parse>
auto parse_items(const std::vector<std::string>& flags, const Parse& parse) {
  std::vector<decltype(parse(""))> items;
  for (const std::string& flag : flags) {
    for (const std::string_view text : detail::split(flag, ",")) {
      const auto item = parse(text);
      if (std::find(items.begin(), items.end(), item) == items.end()) items.push_back(item);
    }
  }
  return items;
}

/// The ops that were named, each once, or else the library's.
std::vector<Op> selected_ops(const Library& library, const RunOptions& options);
/// The same, but an op that is not differentiable only if it was named.
std::vector<Op> ops_to_check(const Library& library, const RunOptions& options);
/// For the report. It names no property.
detail::Selection selection_of(const Library& library, const RunOptions& options,
                               std::string origin);
/// As texts. Throws unless some op has each.
Attrs selected_attrs(const std::vector<Op>& ops, const CheckOptions& options);
/// As they were typed, and then with "all" spelt out.
std::vector<std::string> named_properties(const CheckOptions& options);
std::vector<std::string> selected_properties(const Registry& registry, const CheckOptions& options);
GradientCheckConfig config_of(const CheckOptions& options);
/// The flags that make the config, for Selection::conditions.
std::string config_flags(const CheckOptions& options);

}  // namespace gradcheck::cli
