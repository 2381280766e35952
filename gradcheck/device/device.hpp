// Where a kernel runs.
#pragma once

#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>

struct CUstream_st;

namespace gradcheck {

namespace detail {
class Platform;
}

/// The same type as cudaStream_t.
using Stream = CUstream_st*;

/// Names a device, which this machine need not have.
class Device {
 public:
  static Device cpu();
  static Device cuda(int index = 0);
  /// Reads "cpu", "cuda", "cuda:N", and "gpu" for the first GPU.
  static Device parse(std::string_view name);

  bool is_cpu() const;
  bool is_cuda() const;
  int index() const { return index_; }

  /// Why kernels cannot run on this device here, or nothing if they can.
  std::optional<std::string> why_unavailable() const;

  bool operator==(const Device&) const = default;

 private:
  friend class detail::Platform;

  Device(const detail::Platform& platform, int index) : platform_(&platform), index_(index) {}

  const detail::Platform* platform_;
  int index_;
};

/// "cpu", "cuda" or "cuda:1".
std::string to_string(const Device& device);
std::ostream& operator<<(std::ostream& stream, const Device& device);

}  // namespace gradcheck
