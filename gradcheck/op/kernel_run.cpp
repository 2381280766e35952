#include <algorithm>
#include <cmath>

#include <gradcheck/core/text.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/op/frame.hpp>
#include <gradcheck/op/guarded_call.hpp>
#include <gradcheck/op/kernel_run.hpp>

namespace gradcheck::detail {
namespace {

// A kernel that mistakes one tensor's size for another's then stays inside the guard zone.
Index largest_size(const Signature& signature) {
  Index size = 0;
  for (const Slot& slot : signature.inputs) size = std::max(size, slot.shape.size());
  for (const Slot& slot : signature.outputs) size = std::max(size, slot.shape.size());
  return size;
}

void stand_in_for_forward(Frame& frame, std::span<const double> results, Index guard) {
  const auto is_nan = [](double value) { return std::isnan(value); };
  const bool outputs_have_nan =
      std::ranges::any_of(results.first(total_size(frame.signature.outputs)), is_nan);
  const auto take = [&](const Slot& slot) {
    const auto values = results.first(slot.shape.size());
    results = results.subspan(values.size());
    return std::vector<double>(values.begin(), values.end());
  };
  for (const Slot& slot : frame.signature.outputs) {
    frame.outputs.emplace_back(frame.device, Tensor(slot.dtype, slot.shape, take(slot)), guard);
  }
  for (const Slot& slot : frame.signature.saved) {
    const std::vector<double> values = take(slot);
    if (!outputs_have_nan && !values.empty() && std::ranges::all_of(values, is_nan)) {
      throw OpFailure(fmt::format(
          "nothing computes the saved value '{0}': assign out.saved(\"{0}\") in the reference, or "
          "add a forward kernel",
          slot.name));
    }
    frame.saved.emplace_back(frame.device, Tensor(slot.dtype, slot.shape, values), guard);
  }
}

template <class Slots>
void list_stray_writes(const std::vector<Buffer>& buffers, const Slots& slots,
                       std::string_view kind, std::vector<std::string>& sentences) {
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (const Index count = buffers[i].stray_writes(); count > 0) {
      sentences.push_back(fmt::format("{} written outside {} {}, whose shape is {}",
                                      count_of(count, "element"), kind, slots[i].name,
                                      to_string(slots[i].shape)));
    }
  }
}

}  // namespace

KernelRun run_kernels(const Signature& signature, Device device, const std::vector<Tensor>& inputs,
                      const std::vector<Tensor>& upstream,
                      std::span<const double> precise_results) {
  const Index guard = largest_size(signature);
  Frame frame(signature, device);
  for (const Tensor& input : inputs) frame.inputs.emplace_back(frame.device, input, guard);
  if (const ForwardKernel forward = signature.op.forward(signature.dtype, device)) {
    frame.add_results(guard);
    frame.launch("the forward kernel", [&] { forward(ForwardCall(frame)); });
  } else {
    stand_in_for_forward(frame, precise_results, guard);
  }
  KernelRun run;
  for (const Buffer& output : frame.outputs) run.outputs.push_back(output.contents());

  for (const Tensor& tensor : upstream) frame.upstream.emplace_back(frame.device, tensor, guard);
  for (const InputSlot& input : signature.inputs) {
    const Shape shape = input.differentiable ? input.shape : Shape{0};
    frame.gradients.emplace_back(frame.device, input.gradient_dtype, shape, guard);
    if (OpDefinition::of(signature.op).accumulates) frame.gradients.back().fill_with_zeros();
  }
  frame.launch("the backward kernel",
               [&] { signature.op.backward(signature.dtype, device)(BackwardCall(frame)); });

  for (const Buffer& gradient : frame.gradients) run.gradients.push_back(gradient.contents());
  for (auto& [input, gradient] : frame.handed_gradients) run.gradients[input] = std::move(gradient);
  list_stray_writes(frame.outputs, signature.outputs, "the output", run.stray_writes);
  list_stray_writes(frame.saved, signature.saved, "the saved value", run.stray_writes);
  list_stray_writes(frame.gradients, signature.inputs, "the gradient of", run.stray_writes);
  return run;
}

}  // namespace gradcheck::detail
