#include <algorithm>

#include <gradcheck/core/text.hpp>
#include <gradcheck/op/frame.hpp>
#include <gradcheck/op/guarded_call.hpp>

namespace gradcheck::detail {

// A kernel that mistakes one tensor's size for another's stays inside the guard zone.
Frame::Frame(const Signature& signature, Device device) : signature(signature), device(device) {
  for (const Slot& slot : signature.inputs)
    guard_elements = std::max(guard_elements, slot.shape.size());
  for (const Slot& slot : signature.outputs)
    guard_elements = std::max(guard_elements, slot.shape.size());
}

void Frame::add_results() {
  for (const Slot& slot : signature.outputs) outputs.push_back(buffer(slot.dtype, slot.shape));
  for (const Slot& slot : signature.saved) saved.push_back(buffer(slot.dtype, slot.shape));
}

void Frame::launch(std::string_view who, const std::function<void()>& kernel) const {
  const auto describe = [&](const DeviceError& error) {
    return fmt::format("{} failed on {}: {}", who, to_string(device), error.what());
  };
  try {
    Backend::of(device).launch(kernel);
  } catch (const DeviceOutOfMemory& error) {
    throw DeviceOutOfMemory(describe(error));
  } catch (const DeviceError& error) {
    throw DeviceError(describe(error));
  } catch (...) {
    guarded_call(who, [] { throw; });
  }
}

std::vector<std::string> Frame::stray_writes() const {
  std::vector<std::string> sentences;
  const auto list = [&](const std::vector<Buffer>& buffers, const auto& slots,
                        std::string_view kind) {
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      if (const Index count = buffers[i].stray_writes(); count > 0) {
        sentences.push_back(fmt::format("{} written outside {} {}, whose shape is {}",
                                        count_of(count, "element"), kind, slots[i].name,
                                        to_string(slots[i].shape)));
      }
    }
  };
  list(outputs, signature.outputs, "the output");
  list(saved, signature.saved, "the saved value");
  list(gradients, signature.inputs, "the gradient of");
  return sentences;
}

}  // namespace gradcheck::detail
