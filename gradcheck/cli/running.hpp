// What the subcommands that run cases share.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include <gradcheck/cli/commands.hpp>
#include <gradcheck/core/parse.hpp>
#include <gradcheck/suite/case_queue.hpp>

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
std::vector<std::string> selected_ops(const Library& library, const RunOptions& options);

/// Throws if a case or the report's path is unusable, so that bad usage shows before any work is
/// done. Then sets the number of threads.
void prepare(const std::vector<GradientTestCase>& cases, const RunOptions& options);

/// The next case's results, with replay lines that name the program as it was called.
std::vector<Result> next_results(detail::CaseQueue& queue, const RunOptions& options);

/// To the file or the standard output that `options.json` names.
void write_json(const std::string& text, const RunOptions& options);

ExitStatus status_of(const std::vector<Result>& results);

}  // namespace gradcheck::cli
