#include <algorithm>
#include <chrono>
#include <deque>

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

/// One op in one dtype on one device.
struct Target {
  bool is_worth_drawing() const { return trouble < kMostTrouble; }

  CaseDrawer drawer;
  Result summary;
  bool can_run;
  Index trouble = 0;
};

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
  summary.verdict = Verdict::Skipped;
  summary.fuzz.emplace();
  summary.message = !op.is_differentiable()      ? "the op is not differentiable"
                    : op.backward(dtype, device) ? device.why_unavailable().value_or("")
                                                 : fmt::format("no {} backward kernel on {}",
                                                               to_string(dtype), to_string(device));
  return {CaseDrawer(op, dtype, device, plan.draws), summary, summary.message.empty()};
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
  if (summary.verdict >= Verdict::Fail) {
    summary.message = target.is_worth_drawing() ? "" : "it failed too often to go on";
  } else if (2 * tally.passed > tally.cases) {
    summary.verdict = Verdict::Pass;
    summary.message.clear();
  } else {
    summary.verdict = Verdict::Inconclusive;
    if (tally.cases == 0) summary.message = "no case was left for it; allow more";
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
    // Shrinking needs the workers, so the drawing and its clock pause for it.
    do {
      const auto paused = std::chrono::steady_clock::now();
      for (; !unexplained_.empty(); unexplained_.pop_front()) explain(unexplained_.front());
      start_ += std::chrono::steady_clock::now() - paused;
      in_flight_.clear();
      issued_ = 0;
      if (!is_interrupted())
        workers_.run([&] { return next_job(); },
                     [&](Index job, const Reply& reply) { take(job, reply); });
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

  double progress() const {
    const double seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
    return std::max(
        plan_.seconds ? seconds / *plan_.seconds : 0,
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
    ++summary.fuzz->cases;
    summary.evaluations += result.evaluations;
    summary.seconds += result.seconds;
    summary.verdict = std::max(summary.verdict, result.verdict);
    if (observer_.on_case) observer_.on_case(result, std::min(progress(), 1.0));
    if (result.passed()) {
      ++summary.fuzz->passed;
    } else if (result.verdict < Verdict::Fail) {
      summary.fuzz->excused += result.fuzz ? result.fuzz->excused : 0;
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
    const Discovery* const discovery = discoveries_.add(failure, attempt.target->drawer);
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
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace

std::vector<Result> search(const SearchPlan& plan, const Registry& registry, Workers& workers,
                           const SearchObserver& observer) {
  return Search(plan, registry, workers, observer).run();
}

}  // namespace gradcheck::detail
