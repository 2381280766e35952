#include <gradcheck/op/frame.hpp>
#include <gradcheck/op/guarded_call.hpp>

namespace gradcheck::detail {

void Frame::add_results(Index guard_elements) {
  for (const Slot& slot : signature.outputs)
    outputs.emplace_back(device, slot.dtype, slot.shape, guard_elements);
  for (const Slot& slot : signature.saved)
    saved.emplace_back(device, slot.dtype, slot.shape, guard_elements);
}

void Frame::launch(std::string_view who, const std::function<void()>& kernel) const {
  guarded_call(who, [&] {
    try {
      Backend::of(device).launch(kernel);
    } catch (const DeviceError& error) {
      throw OpFailure(std::string(who) + " failed on " + to_string(device) + ": " + error.what());
    }
  });
}

}  // namespace gradcheck::detail
