#include <csignal>
#include <map>

#include <omp.h>

#include <gradcheck/cli/running.hpp>
#include <gradcheck/core/parallel.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/device/host_memory.hpp>
#include <gradcheck/runner/interrupt.hpp>
#include <gradcheck/runner/serve.hpp>
#include <gradcheck/suite/case_labels.hpp>
#include <gradcheck/suite/case_queue.hpp>

namespace gradcheck::cli {
namespace {

using detail::CaseLabels;

// The rest is left to the command and the system.
constexpr double kShareOfMemory = 0.75;

template <class Visit>
void for_each_on_its_devices(const std::vector<GradientTestCase>& cases, const Visit& visit) {
  for (const GradientTestCase& test_case : cases) {
    for (const Device device : CaseLabels::devices(test_case))
      visit(test_case.with_device(device), CaseLabels::blank_result(test_case, device));
  }
}

}  // namespace

detail::WorkerPool start_pool(const RunOptions& options, double default_timeout) {
  GradientCheckConfig{.threads = options.threads}.require_valid();
  detail::catch_interrupts();
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, a worker's exit status is lost.
  // Threads that spin would take the cores from the other workers.
  setenv("OMP_WAIT_POLICY", "passive", 0);
  return detail::WorkerPool(
      {options.worker_command, detail::thread_count(options.threads),
       options.timeout.value_or(default_timeout),
       options.max_memory.value_or(kShareOfMemory * detail::host_memory_limit()),
       [&options] { return options.plugins.changed().has_value(); }});
}

ExitStatus serve(const detail::Handler& handler, const RunOptions& options) {
  omp_set_num_threads(detail::thread_count(options.threads));  // For the kernels too.
  detail::serve(handler);
  return kPassed;
}

Result as_called(Result result, const RunOptions& options) {
  constexpr std::string_view kName = "gradcheck";
  if (result.replay.starts_with(kName))
    result.replay.replace(0, kName.size(), detail::shell_word(options.program));
  return result;
}

detail::Report blank_report(const std::string& work, const RunOptions& options) {
  const std::string hash = fmt::format("{:016x}", Random(0).stream(work).bits(0));
  return {.cases = {},
          .run = options.run_id.empty() ? hash : options.run_id + "/" + hash,
          .shard = options.shard};
}

detail::Report run_listing(const Listing& listing, const RunOptions& options, Console& console,
                           bool shows_results) {
  std::vector<Index> positions;
  for (Index i = 0; i < std::ssize(listing.blanks); ++i) {
    if (!options.shard || options.shard->owns(listing.blanks[i].id)) positions.push_back(i);
  }
  detail::Report report = blank_report(listing.work, options);
  const auto show_progress = [&] {
    const std::size_t done = report.cases.size();
    if (done == positions.size()) return;
    const Result& next = listing.blanks[positions[done]];
    console.show_progress(
        static_cast<double>(done) / static_cast<double>(positions.size()),
        fmt::format("{}/{} {} {}", done, positions.size(), next.op, to_string(next.dtype)));
  };
  show_progress();
  auto unsent = positions.begin();
  start_pool(options, kCheckTimeout)
      .run(
          [&] {
            return unsent == positions.end() ? std::nullopt
                                             : std::optional(listing.jobs[*unsent++]);
          },
          [&](Index job, const detail::Reply& reply) {
            const Result& blank = listing.blanks[positions[job]];
            Result result = detail::result_of(reply, [&] { return blank; });
            result.id = blank.id;
            result.replay = blank.replay;
            report.positions.push_back(positions[job]);
            report.cases.push_back(as_called(std::move(result), options));
            if (shows_results) console.show_result(report.cases.back());
            show_progress();
          },
          detail::kNever);
  report.is_partial = report.cases.size() < positions.size();
  return report;
}

Listing listing_of(const std::vector<GradientTestCase>& cases) {
  for (const GradientTestCase& test_case : cases) test_case.require_valid();
  Listing listing;
  for_each_on_its_devices(cases, [&](const GradientTestCase& test_case, Result blank) {
    GradientCheckConfig config = test_case.config();
    config.threads = 0;
    listing.work += blank.id + to_string(config) +
                    detail::join(test_case.properties(), ",", std::mem_fn(&GradientProperty::name));
    listing.jobs.push_back({blank.id, !detail::needs_one_thread(test_case)});
    listing.blanks.push_back(std::move(blank));
  });
  return listing;
}

ExitStatus serve_cases(const Planner& plan, const RunOptions& options) {
  std::map<std::string, GradientTestCase> by_id;
  const auto learn = [&](const GradientTestCase& test_case, const Result& blank) {
    by_id.emplace(blank.id, test_case);
  };
  return serve(
      [&](const std::string& id) {
        if (!by_id.contains(id)) for_each_on_its_devices(plan(id), learn);
        if (!by_id.contains(id))
          detail::throw_error("there is no case {}; has a plug-in or an input file changed?", id);
        const GradientTestCase& test_case = by_id.at(id);
        GradientCheckConfig config = test_case.config();
        if (detail::needs_one_thread(test_case)) config.threads = 1;
        try {
          return detail::answer_with(test_case.with_config(config).run(), test_case.operation());
        } catch (const Error& error) {
          const Result blank = CaseLabels::blank_result(test_case, *test_case.device());
          return detail::answer_with(detail::as_error(blank, error.what()), test_case.operation());
        }
      },
      options);
}

}  // namespace gradcheck::cli
