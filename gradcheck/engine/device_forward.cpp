#include <memory>
#include <utility>

#include <gradcheck/engine/device_forward.hpp>
#include <gradcheck/op/frame.hpp>

namespace gradcheck::detail {
namespace {

/// The kernel gets guarded buffers of its own, which keep it away from the engine's arrays.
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
        frame_.inputs.push_back(frame_.buffer(slot.dtype, slot.shape));
      } else {
        frame_.inputs.push_back(frame_.buffer(inputs[frame_.inputs.size()]));
      }
    }
    frame_.add_results();
  }

  void operator()(std::span<const double* const> inputs, double* results) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const TensorView view = frame_.inputs[i].view();
      if (is_float(view.dtype()))
        executor_.backend().copy(view.raw(), inputs[i], view.size() * sizeof(double));
    }
    for (const Buffer& output : frame_.outputs) output.fill_with_poison();
    frame_.launch("the f64 forward kernel", [&] { kernel_(ForwardCall(frame_)); });
    if (std::exchange(is_first_call_, false)) {
      const std::vector<std::string> strays = frame_.stray_writes();
      if (!strays.empty()) throw DeviceError("the f64 forward kernel: " + strays.front());
    }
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
  bool is_first_call_ = true;
};

}  // namespace

PreciseForward with_device_kernel(PreciseForward forward, const Executor& executor,
                                  const Signature& signature, const std::vector<Tensor>& inputs) {
  const auto kernel = std::make_shared<DeviceKernel>(executor, signature, inputs);
  forward.in_double = [kernel](auto values, double* results) { (*kernel)(values, results); };
  forward.thread_safe = false;
  forward.device = executor.device();
  return forward;
}

}  // namespace gradcheck::detail
