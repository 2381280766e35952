// gradcheck fuzz
#include <filesystem>

#include <unistd.h>

#include <gradcheck/cli/reporter.hpp>
#include <gradcheck/cli/running.hpp>
#include <gradcheck/cli/selection.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/report/not_run.hpp>
#include <gradcheck/runner/fuzz/search.hpp>
#include <gradcheck/runner/fuzz/trial_jobs.hpp>
#include <gradcheck/runner/interrupt.hpp>

namespace gradcheck::cli {
namespace {

namespace fs = std::filesystem;

// The folder is made only for a failure.
void require_usable_folder(const std::string& folder) {
  fs::path existing = fs::absolute(folder.empty() ? "." : folder);
  while (!fs::exists(existing)) existing = existing.parent_path();
  if (folder.empty() || !fs::is_directory(existing) || access(existing.c_str(), W_OK) != 0)
    detail::throw_error("--out: cannot write in the folder '{}'", folder);
}

detail::SearchPlan plan_of(const Library& library, const FuzzOptions& options) {
  if (!(options.cases.value_or(0) > 0 || (options.time && !options.cases)))
    throw Error("fuzz needs a limit, such as --time 1m or --cases 10000");
  require_usable_folder(options.out);
  detail::SearchPlan plan{.ops = ops_to_check(library, options),
                          .dtypes = parse_items(options.dtypes, parse_dtype),
                          .devices = parse_items(options.devices, Device::parse),
                          .cases = options.cases,
                          .seconds = options.time,
                          .shard = options.shard.value_or(detail::Shard()),
                          .folder = options.out};
  plan.draws = {options.seed,
                selected_attrs(plan.ops, options),
                selected_properties(library.registry, options),
                config_of(options),
                options.max_elements.value_or(plan.draws.max_elements),
                options.magnitude.value_or(plan.draws.magnitude)};
  plan.draws.config.threads = 1;  // There is a worker for each core.
  std::vector<std::vector<Shape>> given;
  std::ranges::transform(options.shapes, std::back_inserter(given), parse_shapes);
  for (Op& op : plan.ops) {
    if (given.empty()) break;
    op = op.with_fuzz_shapes([given](const FuzzDraw& draw) {
      return Example{given[draw.integer("shapes", 0, std::ssize(given) - 1)]};
    });
  }
  return plan;
}

std::string work_of(const detail::SearchPlan& plan, const FuzzOptions& options) {
  return fmt::format("fuzz {} {} {} {} {} {} {} {} {} {} {} {}",
                     detail::join(plan.ops, ",", std::mem_fn(&Op::name)), options.dtypes,
                     options.devices, options.shapes, options.attrs, plan.draws.properties,
                     to_string(plan.draws.config), options.seed, options.cases.value_or(0),
                     options.time.value_or(0), plan.draws.max_elements, plan.draws.magnitude);
}

// A kernel's result has one id, however hard it was fuzzed.
std::string conditions_of(const FuzzOptions& options) {
  std::string flags = config_flags(options);
  for (const std::string& shapes : options.shapes) flags += " --shapes " + shapes;
  for (const std::string& attr : options.attrs) flags += " --attr " + attr;
  for (const std::string& name : named_properties(options)) flags += " --property " + name;
  if (options.max_elements) flags += fmt::format(" --max-elements {}", *options.max_elements);
  if (options.magnitude) flags += fmt::format(" --magnitude {}", *options.magnitude);
  if (options.cases) flags += fmt::format(" --cases {}", *options.cases);
  return options.time ? fmt::format("{} --time {}s", flags, *options.time) : flags;
}

}  // namespace

ExitStatus fuzz(const Library& library, const FuzzOptions& options) {
  if (options.is_worker) return serve(detail::trial_handler(library.registry), options);
  const detail::SearchPlan plan = plan_of(library, options);
  Reporter reporter(options);
  Console& console = reporter.console();
  detail::WorkerPool pool = start_pool(options, kFuzzTimeout);

  constexpr Index kCasesPerProgress = 16;
  Index drawn = 0;
  const auto on_case = [&](const Result& result, double progress) {
    if (options.verbose) console.show_text(summary(result) + "\n");
    if (drawn++ % kCasesPerProgress == 0)
      console.show_progress(progress, detail::count_of(drawn, "case"));
  };
  const auto on_shrinking = [&](const Result& result) {
    constexpr Index kSlowToShrink = 4096;
    if (std::ranges::any_of(result.shapes,
                            [](const Shape& each) { return each.size() > kSlowToShrink; }))
      console.show_text(fmt::format("shrinking {} {}\n", result.op, format_shapes(result.shapes)));
  };
  // A long run says at once that it has found something. The case may yet get smaller.
  const auto on_discovery = [&](const Result& result) {
    console.show_text(fmt::format("found   {} at case {}\n",
                                  result.fuzz->file.empty() ? result.id : result.fuzz->file,
                                  drawn));
  };
  detail::Report report = blank_report(work_of(plan, options), options);
  for (Result& result :
       detail::search(plan, library.registry, pool, {on_case, on_shrinking, on_discovery})) {
    report.positions.push_back(std::ranges::find(plan.ops, result.op, &Op::name) -
                               plan.ops.begin());
    report.cases.push_back(as_called(std::move(result), options));
    console.show_result(report.cases.back());
  }
  report.is_partial = detail::is_interrupted();
  report.selection = selection_of(library, options, "fuzz");
  report.selection.conditions = conditions_of(options);
  report.selection.named_properties = named_properties(options);
  detail::find_devices_not_run(report, plan.ops);
  return reporter.finish(std::move(report));
}

}  // namespace gradcheck::cli
