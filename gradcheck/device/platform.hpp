// A kind of device, and those of it that this machine has. Private.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <gradcheck/device/backend.hpp>

namespace gradcheck::detail {

/// Devices point at their platform, so it has to last as long as the process.
class Platform {
 public:
  using Backends = std::vector<std::unique_ptr<Backend>>;
  /// Gives at least one back end, or throws an Error that says why there is none.
  using Discover = std::function<Backends()>;

  static const Platform& cpu();
  static const Platform& cuda();
  static const Platform& of(const Device& device) { return *device.platform_; }

  /// `discover` is called once, when a device is first asked about.
  Platform(std::string name, Discover discover);

  const std::string& name() const { return name_; }
  Device device(int index) const { return {*this, index}; }
  int device_count() const { return static_cast<int>(backends().size()); }
  std::optional<std::string> why_unavailable(int index) const;

 private:
  friend class Backend;

  const Backends& backends() const;

  std::string name_;
  Discover discover_;
  mutable std::once_flag discovered_;
  mutable Backends backends_;
  mutable std::string why_none_;
};

}  // namespace gradcheck::detail
