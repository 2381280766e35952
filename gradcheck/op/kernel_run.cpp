#include <algorithm>
#include <cmath>

#include <gradcheck/core/text.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/op/frame.hpp>
#include <gradcheck/op/guarded_call.hpp>
#include <gradcheck/op/kernel_run.hpp>

namespace gradcheck::detail {
namespace {

void stand_in_for_forward(Frame& frame, std::span<const double> results) {
  const auto is_nan = [](double value) { return std::isnan(value); };
  const bool outputs_have_nan =
      std::ranges::any_of(results.first(total_size(frame.signature.outputs)), is_nan);
  const auto take = [&](const Slot& slot) {
    const auto values = results.first(slot.shape.size());
    results = results.subspan(values.size());
    return std::vector<double>(values.begin(), values.end());
  };
  for (const Slot& slot : frame.signature.outputs) {
    frame.outputs.push_back(frame.buffer(Tensor(slot.dtype, slot.shape, take(slot))));
  }
  for (const Slot& slot : frame.signature.saved) {
    const std::vector<double> values = take(slot);
    if (!outputs_have_nan && !values.empty() && std::ranges::all_of(values, is_nan)) {
      throw OpFailure(fmt::format(
          "nothing computes the saved value '{0}': assign out.saved(\"{0}\") in the reference, or "
          "add a forward kernel",
          slot.name));
    }
    frame.saved.push_back(frame.buffer(Tensor(slot.dtype, slot.shape, values)));
  }
}

}  // namespace

KernelRun run_kernels(const Signature& signature, Device device, const std::vector<Tensor>& inputs,
                      const std::vector<Tensor>& upstream,
                      std::span<const double> precise_results) {
  Frame frame(signature, device);
  for (const Tensor& input : inputs) frame.inputs.push_back(frame.buffer(input));
  if (const ForwardKernel forward = signature.op.forward(signature.dtype, device)) {
    frame.add_results();
    frame.launch("the forward kernel", [&] { forward(ForwardCall(frame)); });
  } else {
    stand_in_for_forward(frame, precise_results);
  }
  KernelRun run;
  for (const Buffer& output : frame.outputs) run.outputs.push_back(output.contents());

  for (const Tensor& tensor : upstream) frame.upstream.push_back(frame.buffer(tensor));
  for (const InputSlot& input : signature.inputs) {
    const Shape shape = input.differentiable ? input.shape : Shape{0};
    frame.gradients.push_back(frame.buffer(input.gradient_dtype, shape));
    if (OpDefinition::of(signature.op).accumulates) frame.gradients.back().fill_with_zeros();
  }
  frame.launch("the backward kernel",
               [&] { signature.op.backward(signature.dtype, device)(BackwardCall(frame)); });

  for (const Buffer& gradient : frame.gradients) run.gradients.push_back(gradient.contents());
  for (auto& [input, gradient] : frame.handed_gradients) run.gradients[input] = std::move(gradient);
  run.stray_writes = frame.stray_writes();
  return run;
}

}  // namespace gradcheck::detail
