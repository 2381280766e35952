// gradcheck audit
#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

#include <unistd.h>

#include <gradcheck/cli/output.hpp>
#include <gradcheck/cli/reporter.hpp>
#include <gradcheck/core/parse.hpp>
#include <gradcheck/core/text.hpp>

namespace gradcheck::cli {
namespace {

// As torchrun and Slurm's launchers set them. Nothing for a job of one process.
std::optional<detail::Shard> rank_as_shard() {
  const auto number = [](const char* name) {
    const char* const text = std::getenv(name);
    return text == nullptr ? std::nullopt : detail::parse_number<Index>(text);
  };
  const std::optional<Index> rank = number("RANK");
  const Index count = number("WORLD_SIZE").value_or(1);
  if (!rank || count < 2) return std::nullopt;
  return detail::Shard::parse(fmt::format("{}/{}", *rank + 1, count));
}

// report.json becomes report.rank0.json.
ReportOptions for_rank(ReportOptions options, Index rank) {
  if (options.baseline) throw Error("each rank has only a part, so give --baseline to merge");
  for (std::optional<std::string>* given : {&options.json, &options.junit, &options.html}) {
    if (!*given || is_standard_output(*given)) continue;
    std::filesystem::path path = **given;
    *given = path.replace_extension(fmt::format("rank{}{}", rank, path.extension().string()));
  }
  return options;
}

}  // namespace

ExitStatus audit(ScriptAudit request, const RunOptions& given, const Host& host) {
  if (!host.audit_script) throw Error("audit needs the command of the Python package");
  if (request.steps < 1) throw Error("--steps: expected at least 1");
  const std::string& script = request.command.front();
  if (!std::filesystem::is_regular_file(script)) detail::throw_error("{}: no such file", script);

  const std::optional<detail::Shard> shard = rank_as_shard();
  const ReportOptions options = shard ? for_rank(given, shard->index - 1) : ReportOptions(given);
  Reporter reporter(options, {script});
  // The script prints where it would under Python, unless a report goes there.
  if (std::ranges::none_of(std::array{given.json, given.junit, given.html}, is_standard_output))
    dup2(fileno(own_output()), STDOUT_FILENO);
  request.seed = given.seed;
  request.time_limit = given.timeout;
  request.memory_limit = given.max_memory;
  if (shard) request.id_suffix = fmt::format("/rank:{}", shard->index - 1);
  const ScriptAudit::Outcome outcome = host.audit_script(request);

  detail::Report report{.cases = {}, .is_partial = outcome.was_cut_short, .shard = shard};
  report.selection = {.origin = fmt::format("audit --seed {}", given.seed),
                      .conditions = fmt::format("--steps {}{}", request.steps,
                                                request.builtin ? " --builtin" : "")};
  report.run = fmt::format("{} {} {}", given.run_id, report.selection.origin,
                           detail::join(request.command, " "));
  for (const std::string& entry : outcome.entries) {
    if (shard) report.positions.push_back(std::ssize(report.cases));
    report.cases.push_back(detail::parse_result(entry));
  }
  if (overall_verdict(report.cases) == Verdict::Skipped)
    report.not_run.emplace_back("The script ran no custom op with a gradient.");
  reporter.console().show_text(outcome.text);
  return reporter.finish(std::move(report));
}

}  // namespace gradcheck::cli
