#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/truth/evaluator.hpp>

namespace gradcheck::detail {
namespace {

/// One thread's copy of an input.
struct Scratch {
  DeviceArray<double> values;
  /// The input whose unmoved values it holds, or -1.
  int input = -1;
};

/// What a job moves, and by how much.
struct Move {
  int input;
  /// Nothing for all elements.
  std::optional<Segments> segments;
  const std::function<void(double* distances)>& write;
};

/// The forward function around a point, in double and in the executor's memory.
class InDouble {
 public:
  InDouble(const Problem& problem, Evaluator::Point point, DeviceArray<double> outputs = {})
      : problem_(problem), point_(std::move(point)), base_(std::move(outputs)) {
    for (const DeviceArray<double>& values : point_) pointers_.push_back(values.data());
  }

  void evaluate_base() {
    base_ = problem_.executor.make(problem_.forward.result_size);
    problem_.forward.in_double(pointers_, base_.data());
  }
  DeviceArray<double> outputs() const { return base_.part(0, problem_.output_count()); }

  /// Gives the number of outputs that moved.
  Index find_change(const Move& move, Scratch& scratch, double* change) const {
    const Executor& executor = problem_.executor;
    const double* const original = pointers_[move.input];
    double* const values = scratch.values.data();
    const Index size = scratch.values.size();
    if (std::exchange(scratch.input, -1) != move.input && move.segments)
      executor.copy(values, original, size);
    move.write(values);
    executor.for_each(move.segments.value_or(Segments::all(size)),
                      pass::Displace{original, values});
    std::vector<const double*> inputs = pointers_;
    inputs[move.input] = values;
    problem_.forward.in_double(inputs, change);
    if (move.segments) {
      executor.for_each(*move.segments, pass::Scale{original, 1, values});
      scratch.input = move.input;
    }
    const pass::WeighChanges weigh{problem_.upstream.data(), base_.data(), change};
    return static_cast<Index>(executor.reduce(problem_.output_count(), weigh).value);
  }

 private:
  const Problem& problem_;
  Evaluator::Point point_;
  std::vector<const double*> pointers_;
  DeviceArray<double> base_;
};

/// The same in Real, which only the host has.
class InReal {
 public:
  InReal(const Problem& problem, const Evaluator::Point& point)
      : problem_(problem),
        upstream_(problem.upstream.download()),
        base_(problem.forward.result_size) {
    for (const DeviceArray<double>& array : point) {
      const std::vector<double> values = array.download();
      pointers_.push_back(point_.emplace_back(values.begin(), values.end()).data());
    }
  }

  void evaluate_base() { problem_.forward.in_real(pointers_, base_.data()); }

  DeviceArray<double> outputs() const {
    std::vector<double> outputs(upstream_.size());
    for (std::size_t j = 0; j < outputs.size(); ++j) outputs[j] = static_cast<double>(base_[j]);
    return problem_.executor.upload(std::move(outputs));
  }

  Index find_change(const Move& move, Scratch& scratch, double* change) const {
    problem_.executor.fill_with_zeros(scratch.values.data(), scratch.values.size());
    move.write(scratch.values.data());
    std::vector<Real> moved = point_[move.input];
    const std::vector<double> by = scratch.values.download();
    for (std::size_t i = 0; i < moved.size(); ++i) {
      if (by[i] != 0) moved[i] += by[i];
    }
    std::vector<const Real*> inputs = pointers_;
    inputs[move.input] = moved.data();
    std::vector<Real> results(base_.size());
    problem_.forward.in_real(inputs, results.data());

    std::vector<double> weighted(upstream_.size());
    for (std::size_t j = 0; j < weighted.size(); ++j) {
      if (upstream_[j] == 0 || results[j] == base_[j]) continue;
      weighted[j] = upstream_[j] * static_cast<double>(results[j] - base_[j]);
    }
    problem_.executor.backend().upload(change, weighted.data(), weighted.size() * sizeof(double));
    return std::ssize(weighted) - std::ranges::count(weighted, 0.0);
  }

 private:
  const Problem& problem_;
  std::vector<double> upstream_;
  std::vector<std::vector<Real>> point_;
  std::vector<const Real*> pointers_;
  std::vector<Real> base_;
};

std::chrono::nanoseconds guessed_time(const Problem& problem) {
  return std::chrono::nanoseconds(2 * problem.size());
}

/// Calls `body(job, thread)` for jobs of one evaluation, each of which takes about `job_time`.
void run_jobs(const Problem& problem, EvaluationBudget& budget, Index jobs,
              std::chrono::nanoseconds job_time, const std::function<void(Index, int)>& body) {
  budget.spend(jobs);
  const auto in_time = [&](Index job, int thread) {
    budget.require_time();
    body(job, thread);
  };
  if (problem.forward.thread_safe) {
    // Waking threads for less than this costs more than it gains, and far more on a busy machine.
    const bool is_worth_threads = jobs * job_time > std::chrono::milliseconds(1);
    parallel_for(jobs, is_worth_threads ? problem.executor.threads() : 1, in_time);
  } else {
    for (Index job = 0; job < jobs; ++job) in_time(job, 0);
  }
}

template <class Function>
class EvaluatorOf final : public Evaluator {
 public:
  EvaluatorOf(Function function, const Problem& problem, EvaluationBudget& budget)
      : problem_(problem),
        budget_(budget),
        scratch_(problem.forward.thread_safe ? problem.executor.threads() : 1),
        function_(std::move(function)) {}

  static std::unique_ptr<Evaluator> at(const Point& point, const Problem& problem,
                                       EvaluationBudget& budget) {
    auto evaluator = std::make_unique<EvaluatorOf>(Function(problem, point), problem, budget);
    evaluator->for_each_job(1, [&](Index, int) { evaluator->function_.evaluate_base(); });
    return evaluator;
  }

  DeviceArray<double> outputs() const override { return function_.outputs(); }

  void release_scratch() override { std::ranges::fill(scratch_, Scratch{}); }

  void run(int input, Index jobs, const Displace& displace, const Collect& collect,
           const SegmentsOf& segments_of) override {
    const Executor& executor = problem_.executor;
    const Index size = problem_.inputs[input].size();
    for_each_job(jobs, [&](Index job, int thread) {
      Scratch& scratch = scratch_[thread];
      if (scratch.values.size() != size) scratch = {executor.make(size)};
      const DeviceArray<double> results = executor.make(problem_.forward.result_size);
      const Index moved = function_.find_change(
          {input, segments_of ? std::optional(segments_of(job)) : std::nullopt,
           [&](double* distances) { displace(job, distances); }},
          scratch, results.data());
      collect(job, results.part(0, problem_.output_count()), moved);
    });
  }

 private:
  void for_each_job(Index jobs, const std::function<void(Index, int)>& body) {
    run_jobs(problem_, budget_, jobs, job_time_, [&](Index job, int thread) {
      const auto start = std::chrono::steady_clock::now();
      body(job, thread);
      if (job == 0) job_time_ = std::chrono::steady_clock::now() - start;
    });
  }

  const Problem& problem_;
  EvaluationBudget& budget_;
  std::vector<Scratch> scratch_;
  Function function_;
  /// Until one is timed, a guess.
  std::chrono::nanoseconds job_time_ = guessed_time(problem_);
};

}  // namespace

std::unique_ptr<Evaluator> Evaluator::in_double(const Point& point, const Problem& problem,
                                                EvaluationBudget& budget) {
  return EvaluatorOf<InDouble>::at(point, problem, budget);
}

std::unique_ptr<Evaluator> Evaluator::in_real(const Point& point, const Problem& problem,
                                              EvaluationBudget& budget) {
  return EvaluatorOf<InReal>::at(point, problem, budget);
}

std::unique_ptr<Evaluator> Evaluator::with_outputs(const Point& point, DeviceArray<double> outputs,
                                                   const Problem& problem,
                                                   EvaluationBudget& budget) {
  return std::make_unique<EvaluatorOf<InDouble>>(InDouble(problem, point, std::move(outputs)),
                                                 problem, budget);
}

std::vector<DeviceArray<double>> outputs_at_points(
    Index count, const std::function<Evaluator::Point(Index)>& point_of, const Problem& problem,
    EvaluationBudget& budget) {
  std::vector<DeviceArray<double>> outputs(count);
  run_jobs(problem, budget, count, guessed_time(problem), [&](Index job, int /*thread*/) {
    InDouble function(problem, point_of(job));
    function.evaluate_base();
    outputs[job] = function.outputs();
  });
  return outputs;
}

Evaluator::Point nearby_point(const Problem& problem, double distance, Index draw) {
  Evaluator::Point point;
  for (const Variable& x : problem.inputs) {
    const bool moves = x.differentiable && distance > 0;
    point.push_back(moves ? problem.executor.make(x.size()) : x.values);
    if (!moves) continue;
    const Random random = problem.random.stream("nearby").stream(draw).stream(std::ssize(point));
    problem.executor.for_each(
        x.size(), pass::Nudge{x.coordinates, {}, random, distance, point.back().data()});
    problem.executor.for_each(x.size(), pass::Displace{x.values.data(), point.back().data()});
  }
  return point;
}

}  // namespace gradcheck::detail
