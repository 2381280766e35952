// cuDNN's softmax and activation backward, as a plug-in:  gradcheck check --plugin libcudnn_ops.so
#include <climits>
#include <map>
#include <memory>

#include <cudnn.h>

#include <gradcheck/gradcheck.hpp>

using namespace gradcheck;

namespace {

void check(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) throw Error(cudnnGetErrorString(status));
}

cudnnDataType_t cudnn_type(DType dtype) {
  if (dtype == DType::BF16) return CUDNN_DATA_BFLOAT16;
  if (dtype == DType::F16) return CUDNN_DATA_HALF;
  return dtype == DType::F32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;
}

template <class Struct>
using Owned = std::unique_ptr<Struct, cudnnStatus_t (*)(Struct*)>;

template <class Struct>
Owned<Struct> make(cudnnStatus_t (*create)(Struct**), cudnnStatus_t (*destroy)(Struct*)) {
  Struct* made = nullptr;
  check(create(&made));
  return {made, destroy};
}

/// What each of these calls takes. Every tensor of a call has one dtype and one layout.
class Arguments {
 public:
  /// A handle is slow to make, so each thread keeps one per GPU.
  explicit Arguments(const KernelCall& call) : is_double_(call.dtype() == DType::F64) {
    thread_local std::map<int, cudnnHandle_t> handles;
    cudnnHandle_t& kept = handles[call.device().index()];
    if (kept == nullptr) check(cudnnCreate(&kept));
    handle = kept;
    check(cudnnSetStream(handle, call.stream()));
    const Shape shape = call.input(0).shape();
    check(cudnnSetTensor4dDescriptor(tensor(), CUDNN_TENSOR_NCHW, cudnn_type(call.dtype()),
                                     static_cast<int>(shape[0]), static_cast<int>(shape[1]), 1, 1));
  }

  cudnnTensorDescriptor_t tensor() const { return tensor_.get(); }
  /// The scales of the result and of what it overwrites: doubles for f64, and else floats.
  const void* one() const {
    return is_double_ ? static_cast<const void*>(&kOne<double>) : &kOne<float>;
  }
  const void* zero() const { return &kZero; }

  cudnnHandle_t handle = nullptr;

 private:
  template <class T>
  static constexpr T kOne = 1;
  static constexpr double kZero = 0;  // All bits clear, so it reads as a float too.

  bool is_double_;
  Owned<cudnnTensorStruct> tensor_ =
      make(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
};

Op on_matrices(const std::string& name) {
  return Op(name)
      .with_input("x")
      .with_shape_rule([](const std::vector<Shape>& in, const Attrs&) {
        if (in[0].rank() != 2 || in[0].size() == 0 || in[0].size() > INT_MAX) {
          throw Error("expected a matrix of 1 to 2^31 - 1 elements, got " + to_string(in[0]));
        }
        return in;
      })
      .with_example({{33, 1000}});
}

Op softmax() {
  const auto forward = [](const ForwardCall& call) {
    const Arguments a(call);
    check(cudnnSoftmaxForward(a.handle, CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_CHANNEL, a.one(),
                              a.tensor(), call.input(0).raw(), a.zero(), a.tensor(),
                              call.output(0).raw()));
  };
  const auto backward = [](const BackwardCall& call) {
    const Arguments a(call);
    check(cudnnSoftmaxBackward(a.handle, CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_CHANNEL,
                               a.one(), a.tensor(), call.output(0).raw(), a.tensor(),
                               call.upstream(0).raw(), a.zero(), a.tensor(),
                               call.gradient(0).raw()));
  };
  const auto reference = [](auto in, auto out) {
    const Index width = in[0].shape()[1];
    for (Index row = 0; row < in[0].shape()[0]; ++row) {
      auto largest = in[0](row, 0);
      for (Index k = 0; k < width; ++k) largest = math::max(largest, in[0](row, k));
      ScalarOf<decltype(in)> sum = 0;
      for (Index k = 0; k < width; ++k) sum += out[0](row, k) = math::exp(in[0](row, k) - largest);
      for (Index k = 0; k < width; ++k) out[0](row, k) /= sum;
    }
  };
  return on_matrices("cudnn_softmax")
      .with_reference(reference)
      .with_forward(float_dtypes(), Device::cuda(), forward)
      .with_backward(float_dtypes(), Device::cuda(), backward);
}

template <class Function>
Op activation(const std::string& name, cudnnActivationMode_t mode, Function reference) {
  const auto describe = [mode] {
    auto descriptor = make(cudnnCreateActivationDescriptor, cudnnDestroyActivationDescriptor);
    check(cudnnSetActivationDescriptor(descriptor.get(), mode, CUDNN_PROPAGATE_NAN, 0));
    return descriptor;
  };
  const auto forward = [describe](const ForwardCall& call) {
    const Arguments a(call);
    check(cudnnActivationForward(a.handle, describe().get(), a.one(), a.tensor(),
                                 call.input(0).raw(), a.zero(), a.tensor(), call.output(0).raw()));
  };
  const auto backward = [describe](const BackwardCall& call) {
    const Arguments a(call);
    check(cudnnActivationBackward(a.handle, describe().get(), a.one(), a.tensor(),
                                  call.output(0).raw(), a.tensor(), call.upstream(0).raw(),
                                  a.tensor(), call.input(0).raw(), a.zero(), a.tensor(),
                                  call.gradient(0).raw()));
  };
  return on_matrices(name)
      .with_elementwise_reference(reference)
      .with_forward(float_dtypes(), Device::cuda(), forward)
      .with_backward(float_dtypes(), Device::cuda(), backward);
}

}  // namespace

GRADCHECK_PLUGIN(registry) {
  registry.add(softmax());
  registry.add(
      activation("cudnn_relu", CUDNN_ACTIVATION_RELU, [](auto x) { return math::max(x, 0); }));
  registry.add(
      activation("cudnn_tanh", CUDNN_ACTIVATION_TANH, [](auto x) { return math::tanh(x); }));
  registry.add(activation("cudnn_sigmoid", CUDNN_ACTIVATION_SIGMOID,
                          [](auto x) { return 1 / (1 + math::exp(-x)); }));
}
