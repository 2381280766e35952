// What the subcommands that run cases share.
#pragma once

#include <gradcheck/cli/commands.hpp>
#include <gradcheck/cli/console.hpp>
#include <gradcheck/runner/worker_pool.hpp>

namespace gradcheck::cli {

/// In seconds.
inline constexpr double kCheckTimeout = 600;
inline constexpr double kFuzzTimeout = 60;

/// From now on an interrupt only stops the pool.
detail::WorkerPool start_pool(const RunOptions& options, double default_timeout);
/// In a worker.
ExitStatus serve(const detail::Handler& handler, const RunOptions& options);

/// With a replay line that names the program as it was called.
Result as_called(Result result, const RunOptions& options);
/// With no cases yet. `work` describes all that the run does, in any shard.
detail::Report blank_report(const std::string& work, const RunOptions& options);

/// A fixed list of jobs.
struct Listing {
  /// One for each job: a result that names it.
  std::vector<Result> blanks;
  std::vector<detail::Job> jobs;
  std::string work;
};
/// Runs the jobs of this shard.
detail::Report run_listing(const Listing& listing, const RunOptions& options, Console& console,
                           bool shows_results = true);

/// A job for each case on each of its devices. Throws if a case is unusable.
Listing listing_of(const std::vector<GradientTestCase>& cases);
/// Gives some cases, among them that with this id.
using Planner = std::function<std::vector<GradientTestCase>(std::string_view id)>;
/// In a worker, whose flags give it the same cases. It plans them as it needs them, since a run
/// may start a worker for each case that throws.
ExitStatus serve_cases(const Planner& plan, const RunOptions& options);

}  // namespace gradcheck::cli
