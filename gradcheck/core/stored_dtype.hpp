// The element types that files hold, which are more than gradcheck computes in.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>

#include <gradcheck/core/dtype.hpp>

namespace gradcheck {

/// Any DType, or one of u16, u32, u64, f8_e4m3fnuz, f8_e5m2fnuz, f8_e8m0,
/// f6_e2m3, f6_e3m2 and f4.
class StoredDType {
 public:
  StoredDType(DType dtype) : index_(static_cast<std::uint8_t>(dtype)) {}
  /// Reads "f32", "F32", "fp32", "float32" and "torch.float32" alike.
  static StoredDType parse(std::string_view name);

  /// Nothing if a Tensor cannot have this type.
  std::optional<DType> dtype() const;
  /// Per element.
  int bits() const;

  friend bool operator==(StoredDType a, StoredDType b) { return a.index_ == b.index_; }
  friend std::string to_string(StoredDType dtype);

 private:
  std::uint8_t index_;
};

/// "f32", "u16", "f8_e4m3".
std::string to_string(StoredDType dtype);
std::ostream& operator<<(std::ostream& stream, StoredDType dtype);

}  // namespace gradcheck
