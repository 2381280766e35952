// Where a kernel runs.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>

namespace gradcheck {

class Device {
 public:
  enum class Kind : std::uint8_t { Cpu, Cuda };

  static Device cpu() { return {Kind::Cpu, 0}; }
  static Device cuda(int index = 0) { return {Kind::Cuda, index}; }
  /// Reads "cpu", "cuda", "cuda:N", and "gpu" for the first GPU.
  static Device parse(std::string_view name);

  Kind kind() const { return kind_; }
  int index() const { return index_; }

  /// Why kernels cannot run on this device here, or nothing if they can.
  std::optional<std::string> why_unavailable() const;

  bool operator==(const Device&) const = default;

 private:
  Device(Kind kind, int index) : kind_(kind), index_(index) {}

  Kind kind_;
  int index_;
};

/// "cpu", "cuda" or "cuda:1".
std::string to_string(const Device& device);
std::ostream& operator<<(std::ostream& stream, const Device& device);

}  // namespace gradcheck
