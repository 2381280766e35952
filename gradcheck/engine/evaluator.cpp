#include <algorithm>
#include <chrono>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/evaluator.hpp>

namespace gradcheck::detail {
namespace {

/// The forward function around a point, in double and in the executor's memory.
class InDouble {
 public:
  InDouble(const Problem& problem, Evaluator::Point point)
      : problem_(problem),
        point_(std::move(point)),
        base_(problem.executor.zeros(problem.forward.result_size)) {
    for (const DeviceArray<double>& values : point_) pointers_.push_back(values.data());
  }

  void evaluate_base() { problem_.forward.in_double(pointers_, base_.data()); }
  DeviceArray<double> outputs() const { return base_.first(problem_.output_count()); }

  /// Overwrites `distances`.
  void find_change(int input, const DeviceArray<double>& distances, double* change) const {
    const Executor& executor = problem_.executor;
    executor.for_each(distances.size(), pass::Displace{pointers_[input], distances.data()});
    std::vector<const double*> inputs = pointers_;
    inputs[input] = distances.data();
    problem_.forward.in_double(inputs, change);
    executor.for_each(problem_.output_count(),
                      pass::WeighChanges{problem_.upstream.data(), base_.data(), change});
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

  void find_change(int input, const DeviceArray<double>& distances, double* change) const {
    std::vector<Real> moved = point_[input];
    const std::vector<double> by = distances.download();
    for (std::size_t i = 0; i < moved.size(); ++i) {
      if (by[i] != 0) moved[i] += by[i];
    }
    std::vector<const Real*> inputs = pointers_;
    inputs[input] = moved.data();
    std::vector<Real> results(base_.size());
    problem_.forward.in_real(inputs, results.data());

    std::vector<double> weighted(upstream_.size());
    for (std::size_t j = 0; j < weighted.size(); ++j) {
      if (upstream_[j] == 0 || results[j] == base_[j]) continue;
      weighted[j] = upstream_[j] * static_cast<double>(results[j] - base_[j]);
    }
    problem_.executor.backend().upload(change, weighted.data(), weighted.size() * sizeof(double));
  }

 private:
  const Problem& problem_;
  std::vector<double> upstream_;
  std::vector<std::vector<Real>> point_;
  std::vector<const Real*> pointers_;
  std::vector<Real> base_;
};

template <class Function>
class EvaluatorOf final : public Evaluator {
 public:
  EvaluatorOf(const Point& point, const Problem& problem, EvaluationBudget& budget)
      : problem_(problem),
        budget_(budget),
        workers_(problem.forward.thread_safe ? problem.executor.threads() : 1),
        function_(problem, point) {
    const auto start = std::chrono::steady_clock::now();
    for_each_job(1, [&](Index, int) { function_.evaluate_base(); });
    job_time_ = std::chrono::steady_clock::now() - start;
  }

  DeviceArray<double> outputs() const override { return function_.outputs(); }

  void run(int input, Index jobs, const Displace& displace, const Collect& collect) override {
    const Executor& executor = problem_.executor;
    const Index size = problem_.inputs[input].size();
    for_each_job(jobs, [&](Index job, int thread) {
      std::optional<Worker>& worker = workers_[thread];
      if (!worker || worker->distances.size() != size) {
        worker = {executor.make(size), executor.make(problem_.forward.result_size)};
      }
      displace(job, worker->distances.data());
      function_.find_change(input, worker->distances, worker->change.data());
      collect(job, worker->change.data());
    });
  }

 private:
  struct Worker {
    DeviceArray<double> distances;
    DeviceArray<double> change;
  };

  void for_each_job(Index jobs, const std::function<void(Index, int)>& body) {
    budget_.spend(jobs);
    if (problem_.forward.thread_safe) {
      // Waking threads for less than this costs more than it gains, and far more on a busy machine.
      const bool is_worth_threads = jobs * job_time_ > std::chrono::milliseconds(1);
      parallel_for(jobs, is_worth_threads ? static_cast<int>(workers_.size()) : 1, body);
    } else {
      for (Index job = 0; job < jobs; ++job) body(job, 0);
    }
  }

  const Problem& problem_;
  EvaluationBudget& budget_;
  std::vector<std::optional<Worker>> workers_;
  Function function_;
  std::chrono::steady_clock::duration job_time_{};
};

}  // namespace

void EvaluationBudget::spend(Index evaluations) {
  if (evaluations > remaining()) {
    throw Undecidable(fmt::format("the evaluation budget ended after {}; raise max_evaluations",
                                  count_of(used, "evaluation")));
  }
  used += evaluations;
}

std::unique_ptr<Evaluator> Evaluator::in_double(const Point& point, const Problem& problem,
                                                EvaluationBudget& budget) {
  return std::make_unique<EvaluatorOf<InDouble>>(point, problem, budget);
}

std::unique_ptr<Evaluator> Evaluator::in_real(const Point& point, const Problem& problem,
                                              EvaluationBudget& budget) {
  return std::make_unique<EvaluatorOf<InReal>>(point, problem, budget);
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
