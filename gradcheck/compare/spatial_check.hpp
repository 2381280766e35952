// Checking a few elements of a large tensor against golden values.
#pragma once

#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include <gradcheck/compare/comparison.hpp>

namespace gradcheck {

/// Values in braces, in a vector, or in a tensor. Each 64-bit integer is kept exactly.
class Gold {
 public:
  Gold() = default;
  Gold(std::initializer_list<long double> values);
  Gold(Tensor values) : values_(std::move(values)) {}
  template <class T>
  Gold(const std::vector<T>& values)
      : Gold(to_host({values.data(), Shape{static_cast<Index>(values.size())}})) {}

  Index size() const { return values_.size(); }
  const Tensor& values() const { return values_; }

 private:
  Tensor values_;
};

/// Checks the row-major elements offset .. offset + gold.size() of a named tensor. Integers must be
/// equal, and floats within max(rel_tol * max|gold|, abs_floor). A NaN matches nothing.
struct SpatialCheck {
  /// Waits for the tensor's device, and copies only the slice from it. Throws an Error for an
  /// unknown name, and what require_valid() throws.
  [[nodiscard]] Comparison compare(const NamedViews& tensors) const;
  [[nodiscard]] Comparison compare(const NamedTensors& tensors) const;

  /// Throws an Error for empty gold, a slice that is not inside `shape`, or a negative tolerance.
  void require_valid(const Shape& shape) const;

  std::string tensor;
  Index offset = 0;
  Gold gold;
  double rel_tol = 0;
  /// For gold that is all zero.
  double abs_floor = 0;
};

}  // namespace gradcheck
