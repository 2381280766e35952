#include <algorithm>
#include <map>

#include <gradcheck/core/text.hpp>
#include <gradcheck/report/merge.hpp>
#include <gradcheck/report/not_run.hpp>

namespace gradcheck::detail {
namespace {

void require_every_shard(const std::map<Index, std::string>& found, Index count) {
  constexpr std::size_t kMostListed = 8;
  std::vector<std::string> missing;
  for (Index index = 1; index <= count && missing.size() < kMostListed; ++index) {
    if (!found.contains(index)) missing.push_back(fmt::format("{}/{}", index, count));
  }
  if (missing.empty()) return;
  const Index absent = count - std::ssize(found);
  throw_error("{} missing: {}{}", absent == 1 ? "a shard is" : "shards are", join(missing, ", "),
              absent > std::ssize(missing) ? " and more" : "");
}

void add_new(std::vector<std::string>& all, const std::vector<std::string>& more) {
  for (const std::string& each : more) {
    if (std::ranges::count(all, each) == 0) all.push_back(each);
  }
}

}  // namespace

Report merge_reports(const std::vector<std::string>& paths) {
  Report merged;
  Index count = 0;
  std::map<Index, std::string> found;
  std::multimap<Index, Result> cases;
  for (const std::string& path : paths) {
    Report report = read_report(path);
    const Shard shard = report.shard.value_or(Shard());
    if (found.empty()) {
      merged.run = report.run;
      merged.selection = report.selection;
      merged.made = report.made;
      count = shard.count;
    }
    merged.made.time = std::max(merged.made.time, report.made.time);
    add_new(merged.made.plugins, report.made.plugins);
    add_new(merged.made.machines, report.made.machines);
    if (shard.count != count) {
      throw_error("{} and {} are of different runs, with {} and {}", paths[0], path,
                  count_of(count, "shard"), count_of(shard.count, "shard"));
    }
    if (report.run != merged.run) {
      throw_error("{} and {} are of different runs: their cases, flags or --run-id differ",
                  paths[0], path);
    }
    if (report.is_partial)
      throw_error("{}: shard {}/{} is partial; run it again", path, shard.index, count);
    if (const auto [first, is_new] = found.emplace(shard.index, path); !is_new)
      throw_error("shard {}/{} is repeated, in {} and {}", shard.index, count, first->second, path);
    for (const std::string& sentence : report.not_run) add_not_run(merged, sentence);
    for (Index i = 0; i < std::ssize(report.cases); ++i)
      cases.emplace(report.shard ? report.positions[i] : i, std::move(report.cases[i]));
  }
  require_every_shard(found, count);
  for (auto& entry : cases) merged.cases.push_back(std::move(entry.second));
  return merged;
}

}  // namespace gradcheck::detail
