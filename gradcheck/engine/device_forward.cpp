#include <memory>

#include <gradcheck/engine/device_forward.hpp>
#include <gradcheck/engine/statistics.hpp>
#include <gradcheck/op/frame.hpp>

namespace gradcheck::detail {
namespace {

// Two functions can agree at special inputs, such as zeros, and differ in slope. So they are
// compared this far away, relative to an element's reach.
constexpr double kDistance = 0x1p-6;
// Above the rounding of long sums in double. Over that distance it is a slope of 2e-10, which is
// below the budget of f64.
constexpr double kSameFunction = 0x1p-38;

/// The kernel gets buffers of its own, so that it cannot spoil the engine's arrays.
class DeviceKernel {
 public:
  DeviceKernel(const Executor& executor, const Signature& signature,
               const std::vector<Tensor>& inputs)
      : executor_(executor),
        wide_(signature.widened()),
        kernel_(signature.op.forward(DType::F64, executor.device())),
        frame_(wide_, executor.device()) {
    for (const Slot& slot : wide_.inputs) {
      if (is_float(slot.dtype)) {
        frame_.inputs.emplace_back(frame_.device, slot.dtype, slot.shape, 0);
      } else {
        frame_.inputs.emplace_back(frame_.device, inputs[frame_.inputs.size()], 0);
      }
    }
    frame_.add_results(0);
  }

  void operator()(std::span<const double* const> inputs, double* results) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const TensorView view = frame_.inputs[i].view();
      if (is_float(view.dtype()))
        executor_.backend().copy(view.raw(), inputs[i], view.size() * sizeof(double));
    }
    for (const Buffer& output : frame_.outputs) output.fill_with_poison();
    frame_.launch("the f64 forward kernel", [&] { kernel_(ForwardCall(frame_)); });
    for (const Buffer& output : frame_.outputs) {
      const TensorView view = output.view();
      executor_.for_each(view.size(), pass::Widen{view.raw(), view.dtype(), results});
      results += view.size();
    }
  }

 private:
  Executor executor_;
  Signature wide_;
  ForwardKernel kernel_;
  Frame frame_;
};

Evaluator::Point nearby_point(const Problem& problem) {
  Evaluator::Point point;
  for (const Variable& x : problem.inputs) {
    point.push_back(x.differentiable ? problem.executor.make(x.size()) : x.values);
    if (!x.differentiable) continue;
    const Random random = problem.random.stream("departure").stream(std::ssize(point));
    problem.executor.for_each(
        x.size(), pass::Nudge{x.coordinates, {}, random, kDistance, point.back().data()});
    problem.executor.for_each(x.size(), pass::Displace{x.values.data(), point.back().data()});
  }
  return point;
}

// The outputs of a function that works in host memory, at a point that is on the device.
DeviceArray<double> evaluate_on_host(const Problem& problem, const PreciseForward& forward,
                                     const Evaluator::Point& point) {
  const Executor host(Device::cpu(), problem.executor.threads());
  Backend& device = problem.executor.backend();
  Evaluator::Point copies;
  std::vector<const double*> pointers;
  for (const DeviceArray<double>& values : point) {
    // Zeros, so that all threads share the cost of first touching the memory.
    pointers.push_back(copies.emplace_back(host.zeros(values.size())).data());
    device.download(copies.back().data(), values.data(), values.size() * sizeof(double));
  }
  const DeviceArray<double> results = host.zeros(forward.result_size);
  forward.in_double(pointers, results.data());
  DeviceArray<double> outputs = problem.executor.make(problem.output_count());
  device.upload(outputs.data(), results.data(), outputs.size() * sizeof(double));
  return outputs;
}

}  // namespace

PreciseForward with_device_kernel(PreciseForward forward, const Executor& executor,
                                  const Signature& signature, const std::vector<Tensor>& inputs) {
  const auto kernel = std::make_shared<DeviceKernel>(executor, signature, inputs);
  forward.in_double = [kernel](auto values, double* results) { (*kernel)(values, results); };
  forward.thread_safe = false;
  forward.device = executor.device();
  return forward;
}

std::optional<Index> find_departure(const Problem& problem, const PreciseForward& truth,
                                    EvaluationBudget& budget) {
  const Executor& executor = problem.executor;
  const Evaluator::Point point = nearby_point(problem);
  const DeviceArray<double> change = Evaluator::in_double(point, problem, budget)->outputs();
  budget.spend(1);
  const DeviceArray<double> expected = evaluate_on_host(problem, truth, point);
  const double* const upstream = problem.upstream.data();
  executor.for_each(change.size(), pass::WeighChanges{upstream, expected.data(), change.data()});
  pass::Found found =
      executor.reduce(change.size(), pass::FindChanges{upstream, expected.data(), change.data(),
                                                       typical_magnitude(expected), kSameFunction});
  found.merge(
      executor.reduce(change.size(), pass::FindNonFiniteOutputs{upstream, expected.data()}));
  return found.count > 0 ? std::optional(found.first) : std::nullopt;
}

}  // namespace gradcheck::detail
