// One device's memory, and the way to run work on it. Private.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include <gradcheck/core/error.hpp>
#include <gradcheck/device/device.hpp>

namespace gradcheck::detail {

class PassRunner;

/// A call to a device failed. Becomes the verdict `error`.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// Leaves the device usable.
class DeviceOutOfMemory : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// Each call has finished on the device when it returns, or throws DeviceError.
class Backend {
 public:
  /// What cudaMalloc gives, and more than any vector instruction needs.
  static constexpr std::size_t kAlignment = 256;

  /// Throws DeviceError if the device is not available.
  static Backend& of(const Device& device);

  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// Such as "NVIDIA H100, 79 GiB".
  virtual std::string description() const = 0;

  /// Not initialised. The memory is released with the last copy of the pointer.
  virtual std::shared_ptr<std::byte> allocate(std::size_t bytes) = 0;
  virtual void upload(void* to, const void* from_host, std::size_t bytes) = 0;
  virtual void download(void* to_host, const void* from, std::size_t bytes) = 0;
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  virtual void fill(void* to, std::byte value, std::size_t bytes) = 0;
  /// Compares two stretches of the device's memory, which may overlap.
  virtual bool are_equal(const void* a, const void* b, std::size_t bytes) = 0;

  /// Calls `launcher` with this device current, and waits for all that it started on any stream.
  virtual void launch(const std::function<void()>& launcher) = 0;
  virtual Stream stream() = 0;

  /// Runs the engine's passes in this device's memory. Null for the host, which needs none.
  virtual PassRunner* pass_runner() = 0;
};

}  // namespace gradcheck::detail
