// A tensor as a kernel sees it.
#pragma once

#include <iosfwd>
#include <map>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <gradcheck/core/tensor.hpp>
#include <gradcheck/device/device.hpp>

namespace gradcheck {

/// Points at elements on a device, and does not own them. Use the two aliases below.
template <class Void>
class BasicTensorView {
 public:
  /// A contiguous, row-major view.
  BasicTensorView(Void* data, DType dtype, Device device, const Shape& shape)
      : BasicTensorView(data, dtype, device, shape, shape.strides()) {}
  BasicTensorView(Void* data, DType dtype, Device device, Shape shape, std::vector<Index> strides)
      : data_(data),
        dtype_(dtype),
        device_(device),
        shape_(std::move(shape)),
        strides_(std::move(strides)) {}

  /// The same, with the dtype of `data`.
  template <class T>
    requires(std::is_convertible_v<T*, Void*>)
  BasicTensorView(T* data, const Shape& shape, Device device = Device::cpu())
      : BasicTensorView(data, DTypeOf<std::remove_const_t<T>>::value, device, shape) {}

  /// A view to read all of a tensor, which must outlive it.
  BasicTensorView(const Tensor& tensor)
    requires(std::is_const_v<Void>)
      : BasicTensorView(tensor.bytes().data(), tensor.dtype(), Device::cpu(), tensor.shape()) {}

  /// A view to write is also one to read.
  template <class Other>
    requires(std::is_const_v<Void> && !std::is_const_v<Other>)
  BasicTensorView(const BasicTensorView<Other>& other)
      : BasicTensorView(other.raw(), other.dtype(), other.device(), other.shape(),
                        other.strides()) {}

  /// The first element. Throws unless T is the dtype's type.
  template <class T>
  auto* data() const {
    detail::require_dtype(dtype_, DTypeOf<T>::value);
    return static_cast<std::conditional_t<std::is_const_v<Void>, const T, T>*>(data_);
  }
  /// The first element, untyped.
  Void* raw() const { return data_; }

  DType dtype() const { return dtype_; }
  const Device& device() const { return device_; }
  const Shape& shape() const { return shape_; }
  Index size() const { return shape_.size(); }
  /// In elements. They are row-major unless the op promises other layouts.
  const std::vector<Index>& strides() const { return strides_; }
  bool is_contiguous() const { return strides_ == shape_.strides(); }

 private:
  Void* data_;
  DType dtype_;
  Device device_;
  Shape shape_;
  std::vector<Index> strides_;
};

using TensorView = BasicTensorView<void>;
using ConstTensorView = BasicTensorView<const void>;
using NamedViews = std::map<std::string, ConstTensorView>;

/// A copy, made once the view's device has finished its work.
Tensor to_host(const ConstTensorView& view);

/// "f32[8, 16] on cuda".
std::ostream& operator<<(std::ostream& stream, const ConstTensorView& view);

}  // namespace gradcheck
