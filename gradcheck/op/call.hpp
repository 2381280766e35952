// The argument of a kernel.
#pragma once

#include <any>
#include <functional>
#include <string_view>

#include <gradcheck/core/attrs.hpp>
#include <gradcheck/device/view.hpp>

namespace gradcheck {

namespace detail {
struct Frame;
}

/// What every kind of kernel gets. Views are valid from the forward kernel's start to the backward
/// kernel's end, and point into the memory of device(). Each accessor throws if there is no such
/// tensor. Its template form gives the pointer: `call.input<float>(0)` is
/// `call.input(0).data<float>()`.
class KernelCall {
 public:
  explicit KernelCall(detail::Frame& frame) : frame_(&frame) {}

  /// The case's dtype. A tensor may have another: ask its view.
  DType dtype() const;
  Device device() const;
  /// A stream to launch on, or null on the CPU. Any other stream works too: the device is idle
  /// when the kernel is called, and is waited for afterwards.
  Stream stream() const;
  const Attrs& attrs() const;
  /// False in a case's first run alone. Checks run the kernels again at other values, where a Diff
  /// inside a kernel has nothing to compare with.
  bool is_rerun() const;
  /// For the random bits of stochastic rounding. It is 0, but in the runs that are averaged.
  std::uint64_t seed() const;
  int input_count() const;
  int output_count() const;

  ConstTensorView input(int index) const;
  template <class T>
  const T* input(int index) const {
    return input(index).data<T>();
  }

 protected:
  detail::Frame* frame_;
};

class ForwardCall : public KernelCall {
 public:
  using KernelCall::KernelCall;

  TensorView output(int index) const;
  template <class T>
  T* output(int index) const {
    return output(index).data<T>();
  }

  TensorView saved(std::string_view name) const;
  template <class T>
  T* saved(std::string_view name) const {
    return saved(name).data<T>();
  }

  /// Leaves any copyable object for the backward kernel.
  void set_workspace(std::any workspace) const;
};

/// What the kernels that run after the forward pass get.
class DerivativeCall : public KernelCall {
 public:
  using KernelCall::KernelCall;

  /// From the forward kernel if there is one, or else the reference's, rounded. So is saved().
  ConstTensorView output(int index) const;
  template <class T>
  const T* output(int index) const {
    return output(index).data<T>();
  }

  ConstTensorView saved(std::string_view name) const;
  template <class T>
  const T* saved(std::string_view name) const {
    return saved(name).data<T>();
  }

  /// What the forward kernel left. Throws if it left nothing of this type.
  template <class T>
  const T& workspace() const {
    const T* const held = std::any_cast<T>(&any_workspace());
    if (held == nullptr) throw Error("the forward kernel left no workspace of that type");
    return *held;
  }

 private:
  const std::any& any_workspace() const;
};

/// A complex gradient is PyTorch's: dL/d(real part) + i dL/d(imaginary part), upstream too.
class BackwardCall : public DerivativeCall {
 public:
  using DerivativeCall::DerivativeCall;

  /// The gradient that arrives at an output.
  ConstTensorView upstream(int output) const;
  template <class T>
  const T* upstream(int output) const {
    return upstream(output).data<T>();
  }

  /// False for an input that gets no gradient, such as an integer one. PartialGradients makes
  /// it false for others too, whose gradient() is then scratch space.
  bool wants_gradient(int input) const;

  /// Where to write an input's gradient. It starts as NaN, or as zeros if the op accumulates.
  TensorView gradient(int input) const;
  template <class T>
  T* gradient(int input) const {
    return gradient(input).data<T>();
  }

  /// For a kernel that allocates its own result: hands it over in place of writing gradient().
  void set_gradient(int input, Tensor gradient) const;
};

/// The gradient of sum(cotangent * the backward kernel's gradients), where gradient() is now that
/// with respect to an input.
class DoubleBackwardCall : public BackwardCall {
 public:
  using BackwardCall::BackwardCall;

  /// The gradient that arrives at an input's first gradient.
  ConstTensorView cotangent(int input) const;
  template <class T>
  const T* cotangent(int input) const {
    return cotangent(input).data<T>();
  }

  /// Where to write the gradient with respect to an upstream gradient.
  TensorView upstream_gradient(int output) const;
  template <class T>
  T* upstream_gradient(int output) const {
    return upstream_gradient(output).data<T>();
  }
};

/// Forward mode: the Jacobian times the inputs' tangents.
class JvpCall : public DerivativeCall {
 public:
  using DerivativeCall::DerivativeCall;

  /// False for an input that gets no gradient.
  bool has_tangent(int input) const;
  ConstTensorView tangent(int input) const;
  template <class T>
  const T* tangent(int input) const {
    return tangent(input).data<T>();
  }

  /// Where to write an output's tangent. That of an integer output is ignored.
  TensorView output_tangent(int output) const;
  template <class T>
  T* output_tangent(int output) const {
    return output_tangent(output).data<T>();
  }
};

using ForwardKernel = std::function<void(const ForwardCall&)>;
using BackwardKernel = std::function<void(const BackwardCall&)>;
using JvpKernel = std::function<void(const JvpCall&)>;
using DoubleBackwardKernel = std::function<void(const DoubleBackwardCall&)>;

}  // namespace gradcheck
