#include <memory>
#include <utility>

#include <gradcheck/engine/truth/device_forward.hpp>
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
        kernel_(signature.op.forward(wide_.dtype, executor.device())),
        frame_(wide_, executor.device()) {
    for (const Slot& slot : wide_.inputs) {
      frame_.inputs.emplace_back(frame_.placement, slot);
      if (!is_float(slot.dtype)) frame_.inputs.back().assign(inputs[frame_.inputs.size() - 1]);
    }
    frame_.add_results();
    frame_.is_probe = true;
  }

  void operator()(std::span<const double* const> inputs, double* results) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Slot& slot = wide_.inputs[i];
      if (is_float(slot.dtype))
        executor_.backend().copy(frame_.inputs[i].view().raw(), inputs[i],
                                 slot.shape.size() * sizeof(double));
    }
    for (const Operand& output : frame_.outputs) output.buffer().fill_with_poison();
    frame_.launch("the f64 forward kernel", [&] { kernel_(ForwardCall(frame_)); });
    if (std::exchange(is_first_call_, false)) {
      const std::vector<std::string> strays = frame_.stray_writes();
      if (!strays.empty()) throw DeviceError("the f64 forward kernel: " + strays.front());
    }
    for (std::size_t k = 0; k < frame_.outputs.size(); ++k) {
      const Slot& slot = wide_.outputs[k];
      executor_.for_each(slot.shape.size(),
                         pass::Widen{frame_.outputs[k].view().raw(), slot.dtype, results});
      results += slot.shape.size();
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
