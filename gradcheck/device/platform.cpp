#include <gradcheck/core/text.hpp>
#include <gradcheck/device/platform.hpp>

namespace gradcheck::detail {

Platform::Platform(std::string name, Discover discover)
    : name_(std::move(name)), discover_(std::move(discover)) {}

const Platform::Backends& Platform::backends() const {
  std::call_once(discovered_, [&] {
    try {
      backends_ = discover_();
    } catch (const Error& reason) {
      why_none_ = reason.what();
    }
  });
  return backends_;
}

std::optional<std::string> Platform::why_unavailable(int index) const {
  const int count = device_count();
  if (count == 0) return why_none_;
  if (index >= 0 && index < count) return std::nullopt;
  return fmt::format("there is no {}:{}; this machine has {}", name_, index,
                     count_of(count, name_ + " device"));
}

Backend& Backend::of(const Device& device) {
  if (const auto why = device.why_unavailable()) throw DeviceError(*why);
  return *Platform::of(device).backends()[device.index()];
}

}  // namespace gradcheck::detail
