// A tensor in host memory that owns its elements.
#pragma once

#include <cstddef>
#include <iosfwd>
#include <map>
#include <span>
#include <string>
#include <vector>

#include <gradcheck/core/bytes.hpp>
#include <gradcheck/core/dtype.hpp>
#include <gradcheck/core/shape.hpp>

namespace gradcheck {

namespace detail {
void require_dtype(DType held, DType asked);
}

/// Contiguous and row-major. Copying a Tensor copies its elements. A complex one is made with
/// from_parts(), and read with parts() or data().
class Tensor {
 public:
  /// An f64 tensor with no elements.
  Tensor() = default;
  /// Zeros.
  Tensor(DType dtype, Shape shape);
  /// `values`, rounded to a floating-point dtype. An integer dtype must hold them exactly.
  Tensor(DType dtype, const Shape& shape, const std::vector<double>& values);

  /// For the library.
  Tensor(detail::Bytes bytes, DType dtype, Shape shape)
      : dtype_(dtype), shape_(std::move(shape)), bytes_(std::move(bytes)) {}

  /// A complex tensor, from an f64 or f32 one whose last axis holds the real and imaginary parts.
  static Tensor from_parts(const Tensor& parts);
  /// The inverse. A real tensor gets imaginary parts of zero.
  Tensor parts() const;

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  Index size() const { return shape_.size(); }

  /// The element at a row-major position.
  double at(Index position) const;
  std::vector<double> values() const;
  /// Where it holds a NaN or an infinity, in order.
  std::vector<Index> non_finite_positions() const;
  /// Converts as the constructor does.
  Tensor to(DType dtype) const;

  /// The elements. Throws unless T is the dtype's type.
  template <class T>
  T* data() {
    detail::require_dtype(dtype_, DTypeOf<T>::value);
    return reinterpret_cast<T*>(bytes_.data());
  }
  template <class T>
  const T* data() const {
    detail::require_dtype(dtype_, DTypeOf<T>::value);
    return reinterpret_cast<const T*>(bytes_.data());
  }

  std::span<std::byte> bytes() { return {bytes_.data(), bytes_.size()}; }
  std::span<const std::byte> bytes() const { return {bytes_.data(), bytes_.size()}; }

  /// The same dtype, shape and bits.
  bool operator==(const Tensor&) const = default;

 private:
  DType dtype_ = DType::F64;
  Shape shape_{0};
  detail::Bytes bytes_;
};

using NamedTensors = std::map<std::string, Tensor>;

/// The dtype, the shape and the first few values.
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace gradcheck
