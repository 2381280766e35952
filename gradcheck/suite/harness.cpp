#include <algorithm>
#include <ostream>

#include <gradcheck/core/text.hpp>
#include <gradcheck/device/platform.hpp>
#include <gradcheck/op/guarded_call.hpp>
#include <gradcheck/suite/harness.hpp>

namespace gradcheck {
namespace {

std::vector<Device> every_device() {
  std::vector devices{Device::cpu(), Device::cuda()};
  for (int index = 1; index < detail::Platform::cuda().device_count(); ++index) {
    devices.push_back(Device::cuda(index));
  }
  return devices;
}

}  // namespace

DeviceTestTarget::DeviceTestTarget(Device device)
    : name(to_string(device)),
      device(device),
      available(!device.why_unavailable()),
      reason(device.why_unavailable().value_or("")),
      description(available ? detail::Backend::of(device).description() : "") {}

DeviceTestTarget::DeviceTestTarget(std::string_view device_name)
    : DeviceTestTarget(Device::parse(device_name)) {}

std::string to_string(const DeviceTestTarget& target) {
  return target.name + ": " +
         (target.available ? target.description : "not available: " + target.reason);
}

std::ostream& operator<<(std::ostream& stream, const DeviceTestTarget& target) {
  return stream << to_string(target);
}

Verdict HarnessReport::verdict() const {
  Verdict gravest = Verdict::Skipped;
  for (const DeviceOutcome& outcome : outcomes) gravest = graver(gravest, outcome.verdict);
  return gravest;
}

std::string to_string(const HarnessReport& report) {
  return detail::join(report.outcomes, "\n", [](const DeviceOutcome& outcome) {
    return fmt::format("{}: {}{}{}", outcome.target.name, to_string(outcome.verdict),
                       outcome.message.empty() ? "" : ": ", outcome.message);
  });
}

std::ostream& operator<<(std::ostream& stream, const HarnessReport& report) {
  return stream << to_string(report);
}

HardwareHarness::HardwareHarness() : HardwareHarness(every_device()) {}

HardwareHarness::HardwareHarness(const std::vector<Device>& devices) {
  for (const Device device : devices) {
    if (std::ranges::count(targets_, device, &DeviceTestTarget::device) == 0) {
      targets_.emplace_back(device);
    }
  }
}

DeviceOutcome HardwareHarness::outcome_of(const DeviceTestTarget& target, const Result& result) {
  // A case without with_device() gives its gravest result, which may be another device's.
  if (result.device != target.device) {
    return {target, Verdict::Error,
            "the body gave a result for " + to_string(result.device) +
                "; run the case with_device(target.device)"};
  }
  if (result.verdict == Verdict::Skipped) return {target, result.verdict, result.message};
  return {target, result.verdict, result.passed() ? "" : "\n" + to_string(result)};
}

DeviceOutcome HardwareHarness::outcome_of(const DeviceTestTarget& target, bool passed) {
  return {target, passed ? Verdict::Pass : Verdict::Fail, passed ? "" : "the body returned false"};
}

HarnessReport HardwareHarness::run_each(
    const std::function<DeviceOutcome(const DeviceTestTarget&)>& body) const {
  HarnessReport report;
  for (const DeviceTestTarget& target : targets_) {
    DeviceOutcome outcome{target, Verdict::Skipped, target.reason};
    try {
      if (target.available) detail::guarded_call("the body", [&] { outcome = body(target); });
    } catch (const detail::OpFailure& failure) {
      outcome = {target, Verdict::Error, failure.what()};
    }
    report.outcomes.push_back(std::move(outcome));
  }
  return report;
}

}  // namespace gradcheck
