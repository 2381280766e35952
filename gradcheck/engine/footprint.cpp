#include <gradcheck/core/parallel.hpp>
#include <gradcheck/core/text.hpp>
#include <gradcheck/device/host_memory.hpp>
#include <gradcheck/engine/footprint.hpp>

namespace gradcheck::detail {
namespace {

// The peak per element of the inputs and outputs. On the host it is that of an elementwise op
// with every property, which needs most.
constexpr double kBytesWithHostProbes = 256;
constexpr double kBytesPerThread = 12;
constexpr double kBytesWithDeviceProbes = 48;
// With room for three f64 tensors of a framework's own.
constexpr double kBytesOfJointCheck = 72;

bool has_f64_backward(const Signature& signature) {
  return !signature.op.devices(widest(signature.dtype)).empty();
}

}  // namespace

std::optional<std::string> why_too_large(const Signature& signature,
                                         const GradientCheckConfig& config, Device probe_device,
                                         Work work) {
  double elements = 0;
  const auto count = [&](const auto& slots) {
    for (const Slot& slot : slots) elements += static_cast<double>(slot.shape.size());
  };
  count(signature.inputs);
  count(signature.outputs);
  count(signature.saved);
  double bytes = kBytesWithHostProbes + kBytesPerThread * thread_count(config.threads);
  if (work == Work::JointCheck && has_f64_backward(signature)) bytes = kBytesOfJointCheck;
  if (!probe_device.is_cpu()) bytes = kBytesWithDeviceProbes;
  const double needed = elements * bytes;
  const double limit = host_memory_limit();
  if (needed <= limit) return std::nullopt;
  return fmt::format("shapes {} need about {:.3g} GiB of memory to check, and there are {:.3g} GiB",
                     format_shapes(signature.input_shapes()), needed * 0x1p-30, limit * 0x1p-30);
}

}  // namespace gradcheck::detail
