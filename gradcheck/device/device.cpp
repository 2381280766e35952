#include <ostream>

#include <gradcheck/core/parse.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/device/device.hpp>

namespace gradcheck {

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
  if (kind_ == Kind::Cpu) return std::nullopt;
  return "this build has no CUDA back end";
}

std::string to_string(const Device& device) {
  if (device.kind() == Device::Kind::Cpu) return "cpu";
  return device.index() == 0 ? "cuda" : fmt::format("cuda:{}", device.index());
}

std::ostream& operator<<(std::ostream& stream, const Device& device) {
  return stream << to_string(device);
}

}  // namespace gradcheck
