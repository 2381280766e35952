#include <algorithm>
#include <chrono>
#include <deque>
#include <set>

#include <gradcheck/core/text.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/runner/fuzz/discoveries.hpp>
#include <gradcheck/runner/fuzz/search.hpp>
#include <gradcheck/runner/fuzz/trial_jobs.hpp>
#include <gradcheck/runner/interrupt.hpp>

namespace gradcheck::detail {
namespace {

// A kernel is left alone after 1,000 failures, 100 crashes or 3 cases that ran into a limit.
constexpr Index kMostTrouble = 1000;
constexpr std::array<Index, 3> kTroubleByLoss{1, 10, 334};
// A case or two may be scalars, at which many wrong kernels are right.
constexpr Index kLeastPasses = 3;
// For shrinking what is found at the very end.
constexpr double kOvertimeShare = 0.1;
constexpr double kLeastOvertime = 2;
constexpr double kLongestWait = 1e9;  // The clock counts nanoseconds.

/// One op in one dtype on one device.
struct Target {
  bool is_worth_drawing() const { return can_run && trouble < kMostTrouble; }

  CaseDrawer drawer;
  Result summary;
  bool can_run;
  Index trouble = 0;
  /// The cases that passed with no gradient element to judge.
  Index empty = 0;
  /// Whether a case passed at the domains' own values. Zeros and constants hide many faults.
  bool has_usual_pass = false;
  std::set<std::string> properties_run{};
};

// The summary lists the properties that were asked for, and skipped in each case so far.
void note_properties(Target& target, const Result& result, const std::vector<std::string>& asked) {
  std::vector<PropertyResult>& skipped = target.summary.properties;
  for (const PropertyResult& property : result.properties) {
    if (property.verdict != Verdict::Skipped) {
      target.properties_run.insert(property.name);
    } else if (std::ranges::count(asked, property.name) > 0 &&
               std::ranges::count(skipped, property.name, &PropertyResult::name) == 0) {
      skipped.push_back(property);
    }
  }
  std::erase_if(skipped,
                [&](const auto& each) { return target.properties_run.contains(each.name); });
}

Target target_of(const Op& op, DType dtype, Device device, const SearchPlan& plan) {
  if (!is_float(real_dtype(dtype)))
    throw_error("expected a floating-point dtype, got {}", to_string(dtype));
  Result summary;
  summary.id = fmt::format("{}/{}/{}/fuzz", op.name(), to_string(dtype), to_string(device));
  summary.op = op.name();
  summary.dtype = dtype;
  summary.device = device;
  summary.seed = plan.draws.seed;
  summary.arithmetic = OpDefinition::of(op).arithmetic;
  summary.known_loss = op.known_loss(dtype);
  summary.verdict = Verdict::Skipped;
  summary.fuzz.emplace();
  summary.message =
      !op.is_differentiable() ? "the op is not differentiable"
      : op.backward(dtype, device)
          ? OpDefinition::of(op).why_unavailable(device).value_or("")
          : fmt::format("no {} backward kernel on {}", to_string(dtype), to_string(device));
  const CaseDrawer drawer(op, dtype, device, plan.draws);
  summary.fuzz->magnitude = drawer.largest_magnitude();
  return {drawer, summary, summary.message.empty()};
}

std::vector<Target> targets_of(const SearchPlan& plan) {
  std::vector<Target> targets;
  for (const Op& op : plan.ops) {
    std::vector<DType> dtypes = plan.dtypes.empty() ? op.dtypes() : plan.dtypes;
    if (dtypes.empty()) dtypes = {DType::F32};
    for (const DType dtype : dtypes) {
      std::vector<Device> devices = plan.devices.empty() ? op.devices(dtype) : plan.devices;
      if (devices.empty()) devices = {Device::cpu()};
      for (const Device device : devices) targets.push_back(target_of(op, dtype, device, plan));
    }
  }
  return targets;
}

// Harsh values leave some cases undecided. If most are, the kernel has hardly been checked.
Result concluded(const Target& target) {
  Result summary = target.summary;
  const FuzzRecord& tally = *summary.fuzz;
  if (!target.can_run) return summary;
  const Index passed = tally.passed - target.empty;
  const Index judged = tally.cases - target.empty;
  if (summary.verdict >= Verdict::Fail) {
    summary.message = target.is_worth_drawing() ? "" : "it failed too often to go on";
    return summary;
  }
  const bool is_mostly_decided = 2 * passed > judged;
  const bool is_enough = passed >= kLeastPasses && target.has_usual_pass;
  summary.verdict = is_mostly_decided && is_enough ? Verdict::Pass : Verdict::Inconclusive;
  if (summary.passed()) {
    summary.message.clear();
  } else if (tally.cases == 0) {
    summary.message = "no case was left for it; allow more";
  } else if (is_mostly_decided || judged == 0) {
    summary.message = fmt::format(
        "a pass needs {} passing cases that are not empty, one of them at ordinary values",
        kLeastPasses);
  }
  return summary;
}

std::string why_undecided(const Result& result) {
  for (const PropertyResult& property : result.properties) {
    if (property.verdict == Verdict::Inconclusive)
      return property.message.substr(0, property.message.find('\n'));
  }
  return result.message;
}

class Search {
 public:
  Search(const SearchPlan& plan, const Registry& registry, Workers& workers,
         const SearchObserver& observer)
      : plan_(plan),
        registry_(registry),
        workers_(workers),
        observer_(observer),
        targets_(targets_of(plan)),
        discoveries_(registry, workers, plan.folder) {
    for (Target& target : targets_) {
      if (!target.can_run) continue;
      bare_case_of(target.drawer.draw(0).trial, registry);  // Throws for bad usage.
      turns_.push_back(&target);
    }
  }

  std::vector<Result> run() {
    // Shrinking needs the workers, so the drawing pauses for it.
    do {
      for (; !unexplained_.empty(); unexplained_.pop_front()) explain(unexplained_.front());
      in_flight_.clear();
      issued_ = 0;
      if (!is_interrupted())
        workers_.run([&] { return next_job(); },
                     [&](Index job, const Reply& reply) { take(job, reply); }, kNever);
    } while (!unexplained_.empty());
    return results();
  }

 private:
  struct Attempt {
    Target* target;
    Drawn drawn;
    Result result{};
  };

  bool is_ours(const Target& target) const { return plan_.shard.owns(target.summary.op); }

  double elapsed() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  // Half of the time that is left, so that one failure cannot take it all.
  Clock::time_point shrinking_deadline() const {
    if (!plan_.seconds) return kNever;
    const double end = *plan_.seconds + std::max(kOvertimeShare * *plan_.seconds, kLeastOvertime);
    const std::chrono::duration<double> share(std::min((end - elapsed()) / 2, kLongestWait));
    return Clock::now() + std::chrono::duration_cast<Clock::duration>(share);
  }

  double progress() const {
    return std::max(
        plan_.seconds ? elapsed() / *plan_.seconds : 0,
        plan_.cases ? static_cast<double>(turn_) / static_cast<double>(*plan_.cases) : 0);
  }

  // Every shard counts the turns of all kernels, so that each gets the same cases as with no
  // shards.
  std::optional<Job> next_job() {
    for (Index passed_over = 0;
         passed_over < std::ssize(turns_) && unexplained_.empty() && progress() < 1;
         ++passed_over) {
      const Index turn = turn_++;
      Target& target = *turns_[turn % std::ssize(turns_)];
      if (!is_ours(target) || !target.is_worth_drawing()) continue;
      const Attempt& attempt =
          in_flight_
              .emplace(issued_++, Attempt{&target, target.drawer.draw(turn / std::ssize(turns_))})
              .first->second;
      return job_of(Task::Fuzz, attempt.drawn.trial);
    }
    return std::nullopt;
  }

  void take(Index job, const Reply& reply) {
    Attempt attempt = std::move(in_flight_.extract(job).mapped());
    Target& target = *attempt.target;
    if (!target.is_worth_drawing()) return;  // How many were under way depends on the threads.
    const Result& result = attempt.result = result_of(reply, attempt.drawn.trial, registry_);
    Result& summary = target.summary;
    // Only a worker can ask a framework for its devices.
    if (result.verdict == Verdict::Skipped && result.properties.empty() &&
        summary.fuzz->cases == 0) {
      target.can_run = false;
      summary.message = result.message;
      return;
    }
    ++summary.fuzz->cases;
    summary.evaluations += result.evaluations;
    summary.seconds += result.seconds;
    summary.verdict = graver(summary.verdict, result.verdict);
    note_properties(target, result, plan_.draws.properties);
    if (observer_.on_case) observer_.on_case(result, std::min(progress(), 1.0));
    if (result.passed()) {
      ++summary.fuzz->passed;
      target.empty += result.resolution ? 0 : 1;
      const Trial& trial = attempt.drawn.trial;
      target.has_usual_pass |=
          result.resolution && trial.has_usual_inputs() && trial.upstream_pattern.is_usual();
    } else if (result.verdict < Verdict::Fail) {
      if (summary.message.empty()) summary.message = why_undecided(result);
    } else {
      ++summary.fuzz->failed;
      target.trouble += kTroubleByLoss.at(static_cast<std::size_t>(reply.loss));
      // Failures are grouped in the order of their cases.
      if (!unexplained_.empty() || !discoveries_.count_if_known({attempt.drawn, result}))
        unexplained_.push_back(std::move(attempt));
    }
  }

  void explain(const Attempt& attempt) {
    const Failure failure{attempt.drawn, attempt.result};
    if (discoveries_.count_if_known(failure)) return;
    if (observer_.on_shrinking) observer_.on_shrinking(attempt.result);
    const Discovery* const discovery =
        discoveries_.add(failure, attempt.target->drawer, shrinking_deadline());
    if (discovery != nullptr && observer_.on_discovery)
      observer_.on_discovery(discoveries_.result_of(*discovery));
  }

  std::vector<Result> results() const {
    std::vector<Result> results;
    for (const Op& op : plan_.ops) {
      for (const Target& target : targets_) {
        if (target.summary.op == op.name() && is_ours(target)) results.push_back(concluded(target));
      }
      for (const Discovery& discovery : discoveries_.all()) {
        if (discovery.shrunk.saved.op == op.name())
          results.push_back(discoveries_.result_of(discovery));
      }
    }
    return results;
  }

  const SearchPlan& plan_;
  const Registry& registry_;
  Workers& workers_;
  const SearchObserver& observer_;
  std::vector<Target> targets_;
  std::vector<Target*> turns_;
  Discoveries discoveries_;
  Index turn_ = 0;
  Index issued_ = 0;
  std::map<Index, Attempt> in_flight_;
  std::deque<Attempt> unexplained_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace

std::vector<Result> search(const SearchPlan& plan, const Registry& registry, Workers& workers,
                           const SearchObserver& observer) {
  return Search(plan, registry, workers, observer).run();
}

}  // namespace gradcheck::detail
