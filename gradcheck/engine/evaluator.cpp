#include <chrono>
#include <cmath>
#include <type_traits>

#include <gradcheck/core/parallel.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/evaluator.hpp>

namespace gradcheck::detail {
namespace {

// A move that rounding absorbed would pass for a zero derivative.
double displaced(double value, double distance) {
  const double sum = value + distance;
  if (sum != value || distance == 0 || std::isinf(value)) return sum;
  return std::nextafter(value, std::copysign(HUGE_VAL, distance));
}

Real displaced(const Real& value, double distance) { return value + distance; }

template <class T>
class EvaluatorIn final : public Evaluator {
 public:
  EvaluatorIn(Point&& point, const Problem& problem, EvaluationBudget& budget, int threads)
      : problem_(problem),
        budget_(budget),
        workers_(problem.forward.thread_safe ? thread_count(threads) : 1),
        base_(problem.forward.result_size) {
    if constexpr (std::is_same_v<T, double>) {
      point_ = std::move(point);
    } else {
      for (const auto& values : point) point_.emplace_back(values.begin(), values.end());
    }
    for (const std::vector<T>& values : point_) pointers_.push_back(values.data());
    const auto start = std::chrono::steady_clock::now();
    for_each_job(1, [&](Index, int) { evaluate(pointers_, base_.data()); });
    job_time_ = std::chrono::steady_clock::now() - start;
  }

  std::vector<double> outputs() const override {
    std::vector<double> outputs(problem_.upstream.size());
    for (std::size_t j = 0; j < outputs.size(); ++j) outputs[j] = static_cast<double>(base_[j]);
    return outputs;
  }

  void run(int input, Index jobs, const Displace& displace, const Collect& collect) override {
    for_each_job(jobs, [&](Index job, int thread) {
      Worker& worker = workers_[thread];
      worker.moves.clear();
      displace(job, worker.moves);
      evaluate_moved(input, worker);
      collect(job, worker.change);
    });
  }

 private:
  struct Worker {
    std::vector<Move> moves;
    std::vector<T> input;
    std::vector<T> results;
    std::vector<double> change;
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

  void evaluate(std::span<const T* const> inputs, T* results) const {
    if constexpr (std::is_same_v<T, double>) {
      problem_.forward.in_double(inputs, results);
    } else {
      problem_.forward.in_real(inputs, results);
    }
  }

  void evaluate_moved(int input, Worker& worker) const {
    worker.input = point_[input];
    for (const Move& move : worker.moves) {
      worker.input[move.element] = displaced(worker.input[move.element], move.distance);
    }
    std::vector<const T*> inputs = pointers_;
    inputs[input] = worker.input.data();
    worker.results.resize(base_.size());
    evaluate(inputs, worker.results.data());

    // Subtracting before any sum keeps the noise of outputs that did not move out of it.
    const std::vector<double>& upstream = problem_.upstream;
    worker.change.resize(upstream.size());
    for (std::size_t j = 0; j < upstream.size(); ++j) {
      const bool counts = upstream[j] != 0 && worker.results[j] != base_[j];
      worker.change[j] =
          counts ? upstream[j] * static_cast<double>(worker.results[j] - base_[j]) : 0;
    }
  }

  const Problem& problem_;
  EvaluationBudget& budget_;
  std::vector<Worker> workers_;
  std::vector<std::vector<T>> point_;
  std::vector<const T*> pointers_;
  std::vector<T> base_;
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

template <class T>
std::unique_ptr<Evaluator> Evaluator::around(Point point, const Problem& problem,
                                             EvaluationBudget& budget, int threads) {
  return std::make_unique<EvaluatorIn<T>>(std::move(point), problem, budget, threads);
}

template std::unique_ptr<Evaluator> Evaluator::around<double>(Point, const Problem&,
                                                              EvaluationBudget&, int);
template std::unique_ptr<Evaluator> Evaluator::around<Real>(Point, const Problem&,
                                                            EvaluationBudget&, int);

}  // namespace gradcheck::detail
