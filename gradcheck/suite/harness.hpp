// One test body for every device.
#pragma once

#include <functional>
#include <iosfwd>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <gradcheck/suite/result.hpp>

namespace gradcheck {

/// A device, and whether tests can run on it here.
struct DeviceTestTarget {
  explicit DeviceTestTarget(Device device);
  /// Takes the names that Device::parse does.
  explicit DeviceTestTarget(std::string_view device_name);

  /// "cpu", "cuda" or "cuda:1".
  std::string name;
  Device device;
  bool available;
  /// Why it is not available, or empty.
  std::string reason;
  /// If it is available, what it is: "NVIDIA H100, sm_90, 79 GiB".
  std::string description;
};

/// "cuda: not available: ..." or "cpu: 16 threads, 128 GiB".
std::string to_string(const DeviceTestTarget& target);
std::ostream& operator<<(std::ostream& stream, const DeviceTestTarget& target);

/// What a test body came to on one target.
struct DeviceOutcome {
  DeviceTestTarget target;
  Verdict verdict;
  /// Why it was skipped or did not pass, or empty.
  std::string message;
};

struct HarnessReport {
  /// The gravest of the verdicts, which is `skipped` if the body ran nowhere.
  Verdict verdict() const;
  bool passed() const { return verdict() == Verdict::Pass; }

  std::vector<DeviceOutcome> outcomes;
};

/// For each target: its name, its verdict and its message.
std::string to_string(const HarnessReport& report);
std::ostream& operator<<(std::ostream& stream, const HarnessReport& report);

class HardwareHarness {
 public:
  /// The CPU and each GPU. With no GPU, `cuda` is listed as not available.
  HardwareHarness();
  /// These devices only, each once.
  explicit HardwareHarness(const std::vector<Device>& devices);

  std::vector<DeviceTestTarget> targets() const { return targets_; }

  /// Calls `body(target)` on each available target, and reports the others as skipped. The body
  /// returns a Result, a bool, or nothing, which is a pass. If it throws, that target gets `error`
  /// and the rest still run.
  template <class Body>
  [[nodiscard]] HarnessReport run(Body&& body) const {
    return run_each([&](const DeviceTestTarget& target) {
      if constexpr (std::is_void_v<decltype(body(target))>) {
        body(target);
        return outcome_of(target, true);
      } else {
        return outcome_of(target, body(target));
      }
    });
  }

 private:
  static DeviceOutcome outcome_of(const DeviceTestTarget& target, const Result& result);
  static DeviceOutcome outcome_of(const DeviceTestTarget& target, bool passed);
  /// An int status or a pointer would convert to bool, with a meaning that is anyone's guess.
  template <class Other>
  static DeviceOutcome outcome_of(const DeviceTestTarget& target, const Other& other) = delete;

  HarnessReport run_each(const std::function<DeviceOutcome(const DeviceTestTarget&)>& body) const;

  std::vector<DeviceTestTarget> targets_;
};

}  // namespace gradcheck
