#include <ostream>

#include <gradcheck/core/parse.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/device/platform.hpp>

namespace gradcheck {

using detail::Platform;

Device Device::cpu() { return Platform::cpu().device(0); }
Device Device::cuda(int index) { return Platform::cuda().device(index); }
bool Device::is_cpu() const { return platform_ == &Platform::cpu(); }
bool Device::is_cuda() const { return platform_ == &Platform::cuda(); }

Device Device::parse(std::string_view name) {
  if (name == "cpu") return cpu();
  if (name == "cuda" || name == "gpu") return cuda();
  if (constexpr std::string_view kPrefix = "cuda:"; name.starts_with(kPrefix)) {
    const auto index = detail::parse_number<int>(name.substr(kPrefix.size()));
    if (index && *index >= 0) return cuda(*index);
  }
  detail::throw_error("unknown device '{}'; expected cpu, cuda, cuda:N or gpu", name);
}

std::optional<std::string> Device::why_unavailable() const {
  return platform_->why_unavailable(index_);
}

std::string to_string(const Device& device) {
  const std::string& name = Platform::of(device).name();
  return device.index() == 0 ? name : fmt::format("{}:{}", name, device.index());
}

std::ostream& operator<<(std::ostream& stream, const Device& device) {
  return stream << to_string(device);
}

}  // namespace gradcheck
