#include <algorithm>

#include <gradcheck/core/text.hpp>
#include <gradcheck/op/definition.hpp>
#include <gradcheck/op/frame.hpp>
#include <gradcheck/op/guarded_call.hpp>

namespace gradcheck::detail {

// A kernel that mistakes one tensor's size for another's stays inside the guard zone.
Frame::Frame(const Signature& signature, Device device, std::optional<Layout> layout)
    : signature(signature), placement{device, 0, layout} {
  Index& guard = placement.guard_elements;
  for (const Slot& slot : signature.inputs) guard = std::max(guard, slot.shape.size());
  for (const Slot& slot : signature.outputs) guard = std::max(guard, slot.shape.size());
}

std::vector<Operand> Frame::allocate(const std::vector<Slot>& slots) const {
  std::vector<Operand> operands;
  operands.reserve(slots.size());
  for (const Slot& slot : slots)
    operands.emplace_back(placement, slot, copies_results() ? Buffer::unwritten() : nullptr);
  return operands;
}

bool Frame::copies_results() const { return OpDefinition::of(signature.op).copies_results; }

void Frame::add_results() {
  outputs = allocate(signature.outputs);
  saved = allocate(signature.saved);
}

void Frame::launch(std::string_view who, const std::function<void()>& kernel) const {
  const auto describe = [&](const DeviceError& error) {
    return fmt::format("{} failed on {}: {}", who, to_string(placement.device), error.what());
  };
  try {
    Backend::of(placement.device).launch(kernel);
  } catch (const DeviceOutOfMemory& error) {
    throw DeviceOutOfMemory(describe(error));
  } catch (const DeviceError& error) {
    throw DeviceError(describe(error));
  } catch (...) {
    guarded_call(who, [] { throw; });
  }
}

std::vector<std::string> Frame::stray_writes() const {
  std::vector<std::string> sentences = reported_strays;
  const auto list = [&](const std::vector<Operand>& operands, const auto& slots,
                        std::string_view kind) {
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (const Index count = operands[i].stray_writes(); count > 0) {
        sentences.push_back(fmt::format("{} written outside {} {}, whose shape is {}",
                                        count_of(count, "element"), kind, slots[i].name,
                                        to_string(slots[i].kernel_shape())));
      }
    }
  };
  list(inputs, signature.inputs, "the input");
  list(upstream, signature.outputs, "the upstream gradient of");
  list(outputs, signature.outputs, "the output");
  list(saved, signature.saved, "the saved value");
  list(gradients, signature.inputs, "the gradient of");
  list(output_directions, signature.outputs, "the result for the output");
  return sentences;
}

std::vector<Tensor> contents_of(const std::vector<Operand>& operands) {
  std::vector<Tensor> tensors(operands.size());
  std::ranges::transform(operands, tensors.begin(), &Operand::last_contents);
  return tensors;
}

}  // namespace gradcheck::detail
