#include <array>

#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/engine/truth/kernel_audit.hpp>

namespace gradcheck::detail {
namespace {

// Above the rounding of long sums in double.
constexpr double kSameFunction = 0x1p-38;
// From the inputs, relative to an element's reach. The first is just inside the probes' own steps,
// so it takes any narrow branch that they take, and there shows a slope that is off by 1/64. The
// others show slopes as finely as f32 and f64 are judged, where the values alone agree, as at
// zeros.
constexpr std::array kDistances{0x1p-32, 0x1p-18, 0x1p-6};
// A change this large over the first distance is a jump. A smaller one passes for rounding.
constexpr double kJump = 0x1p-17;

}  // namespace

// On a large case, one call of the reference takes about as long as all the probes on a GPU. A
// small one must know first, or the kernel's mistake would be blamed on the reference in Real.
KernelAudit::KernelAudit(const Problem& problem, const Problem& on_host, bool judges_f64,
                         EvaluationBudget& budget)
    : upstream_(problem.upstream),
      runs_in_background_(on_host.forward.thread_safe && problem.executor.threads() > 1 &&
                          problem.size() > kLargestCaseInReal) {
  for (const double distance : std::span(kDistances).first(judges_f64 ? 3 : 2)) {
    const Evaluator::Point point = nearby_point(on_host, distance, 0);
    Evaluator::Point uploaded;
    for (const DeviceArray<double>& values : point) {
      uploaded.push_back(problem.executor.make(values.size()));
      problem.executor.backend().upload(uploaded.back().data(), values.data(),
                                        values.size() * sizeof(double));
    }
    budget.spend(1);
    comparisons_.push_back({Evaluator::in_double(uploaded, problem, budget)->outputs(),
                            start_on_host(on_host, point)});
  }
  // At the inputs themselves, as where it divides 0 by 0, the kernel need only continue itself.
  const DeviceArray<double>& nearest = comparisons_.front().of_kernel;
  typical_output_ = typical_magnitude(nearest);
  departures_ =
      compare(Evaluator::in_double(nearby_point(problem, 0, 0), problem, budget)->outputs(),
              nearest, kJump);
}

std::future<DeviceArray<double>> KernelAudit::start_on_host(const Problem& on_host,
                                                            const Evaluator::Point& point) const {
  // Zeros, so that all threads share the cost of first touching the memory.
  DeviceArray<double> results = on_host.executor.zeros(on_host.forward.result_size);
  return std::async(runs_in_background_ ? std::launch::async : std::launch::deferred,
                    [inputs = point, evaluate = on_host.forward.in_double, results] {
                      std::vector<const double*> pointers(inputs.size());
                      std::ranges::transform(inputs, pointers.begin(), &DeviceArray<double>::data);
                      evaluate(pointers, results.data());
                      return results;
                    });
}

pass::Found KernelAudit::compare(const DeviceArray<double>& actual,
                                 const DeviceArray<double>& expected, double relative) const {
  const Executor& executor = upstream_.executor();
  const Index size = upstream_.size();
  executor.reduce(size, pass::WeighChanges{upstream_.data(), expected.data(), actual.data()});
  pass::Found found =
      executor.reduce(size, pass::FindChanges{upstream_.data(), expected.data(), actual.data(),
                                              typical_output_, relative});
  found.merge(executor.reduce(size, pass::FindNonFiniteOutputs{upstream_.data(), expected.data()}));
  return found;
}

std::optional<Index> KernelAudit::find_departure() {
  const Executor& executor = upstream_.executor();
  const DeviceArray<double> expected = executor.make(upstream_.size());
  for (EvaluatorPair& comparison : comparisons_) {
    executor.backend().upload(expected.data(), comparison.of_truth.get().data(),
                              expected.size() * sizeof(double));
    departures_.merge(compare(comparison.of_kernel, expected, kSameFunction));
  }
  return departures_.count > 0 ? std::optional(departures_.first) : std::nullopt;
}

}  // namespace gradcheck::detail
