#include <gradcheck/engine/kernel_audit.hpp>
#include <gradcheck/engine/statistics.hpp>

namespace gradcheck::detail {
namespace {

// Two functions can agree at special inputs, such as zeros, and differ in slope. So they are
// compared this far away, relative to an element's reach.
constexpr double kDistance = 0x1p-6;
// Above the rounding of long sums in double. Over that distance it is a slope of 2e-10, which is
// below the budget of f64.
constexpr double kSameFunction = 0x1p-38;

Evaluator::Point nearby_point(const Problem& problem) {
  Evaluator::Point point;
  for (const Variable& x : problem.inputs) {
    point.push_back(x.differentiable ? problem.executor.make(x.size()) : x.values);
    if (!x.differentiable) continue;
    const Random random = problem.random.stream("audit").stream(std::ssize(point));
    problem.executor.for_each(
        x.size(), pass::Nudge{x.coordinates, {}, random, kDistance, point.back().data()});
    problem.executor.for_each(x.size(), pass::Displace{x.values.data(), point.back().data()});
  }
  return point;
}

}  // namespace

// On a large case, one call of the reference takes about as long as all the probes on a GPU. A
// small one must know first, or the kernel's mistake would be blamed on the reference in Real.
KernelAudit::KernelAudit(const Problem& problem, const PreciseForward& truth,
                         EvaluationBudget& budget)
    : upstream_(problem.upstream),
      runs_in_background_(truth.thread_safe && problem.executor.threads() > 1 &&
                          problem.size() > kLargestCaseInReal) {
  const Evaluator::Point point = nearby_point(problem);
  kernel_outputs_ = Evaluator::in_double(point, problem, budget)->outputs();
  budget.spend(1);

  // Zeros, so that all threads share the cost of first touching the memory.
  const Executor host(Device::cpu(), problem.executor.threads());
  Evaluator::Point inputs;
  for (const DeviceArray<double>& values : point) {
    inputs.push_back(host.zeros(values.size()));
    problem.executor.backend().download(inputs.back().data(), values.data(),
                                        values.size() * sizeof(double));
  }
  true_results_ =
      std::async(runs_in_background_ ? std::launch::async : std::launch::deferred,
                 [inputs, evaluate = truth.in_double, results = host.zeros(truth.result_size)] {
                   std::vector<const double*> pointers(inputs.size());
                   std::ranges::transform(inputs, pointers.begin(), &DeviceArray<double>::data);
                   evaluate(pointers, results.data());
                   return results;
                 });
}

std::optional<Index> KernelAudit::find_departure() {
  const Executor& executor = upstream_.executor();
  const Index size = upstream_.size();
  const DeviceArray<double> expected = executor.make(size);
  executor.backend().upload(expected.data(), true_results_.get().data(), size * sizeof(double));
  double* const change = kernel_outputs_.data();
  executor.for_each(size, pass::WeighChanges{upstream_.data(), expected.data(), change});
  pass::Found found =
      executor.reduce(size, pass::FindChanges{upstream_.data(), expected.data(), change,
                                              typical_magnitude(expected), kSameFunction});
  found.merge(executor.reduce(size, pass::FindNonFiniteOutputs{upstream_.data(), expected.data()}));
  return found.count > 0 ? std::optional(found.first) : std::nullopt;
}

}  // namespace gradcheck::detail
