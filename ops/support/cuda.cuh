// What the CUDA kernels share: launching, reading and writing any dtype, and scratch memory.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime.h>

#include <gradcheck/device/backend.hpp>

#include "ops/support/kernels.hpp"
#include "ops/support/strided.hpp"

namespace gradcheck::ops::cuda {

inline constexpr int kThreads = 256;

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  const std::string text =
      std::string(cudaGetErrorName(status)) + " (" + cudaGetErrorString(status) + ")";
  if (status == cudaErrorMemoryAllocation) throw detail::DeviceOutOfMemory(text);
  throw detail::DeviceError(text);
}

/// For a kernel that gives each of `items` a block, and strides over the grid for the rest.
template <class... Parameters, class... Arguments>
void launch_blocks(void (*kernel)(Parameters...), Index items, cudaStream_t stream,
                   const Arguments&... arguments) {
  constexpr Index kMostBlocks = 8192;  // Several waves on the largest GPUs.
  if (items == 0) return;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(items < kMostBlocks ? items : kMostBlocks));
  config.blockDim = dim3(kThreads);
  config.stream = stream;
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

/// For a kernel that gives each of `items` a thread.
template <class Kernel, class... Arguments>
void launch_threads(Kernel kernel, Index items, cudaStream_t stream,
                    const Arguments&... arguments) {
  launch_blocks(kernel, (items + kThreads - 1) / kThreads, stream, arguments...);
}

__device__ inline Index thread_in_grid() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline Index threads_in_grid() { return Index{gridDim.x} * blockDim.x; }

/// Reads a tensor of any dtype and strides as T. Every thread takes the same branch.
template <class T>
struct Reader {
  template <class Void>
  explicit Reader(const BasicTensorView<Void>& view)
      : data(view.raw()), dtype(view.dtype()), position(view.shape().extents(), view.strides()) {}

  __device__ T operator[](Index element) const {
    const Index i = position(element);
    if (dtype == DType::BF16) return static_cast<T>(__bfloat162float(at<__nv_bfloat16>(i)));
    if (dtype == DType::F16) return static_cast<T>(__half2float(at<__half>(i)));
    if (dtype == DType::F32) return static_cast<T>(at<float>(i));
    if (dtype == DType::F64) return static_cast<T>(at<double>(i));
    if (dtype == DType::F8E4M3) return static_cast<T>(static_cast<float>(at<__nv_fp8_e4m3>(i)));
    if (dtype == DType::F8E5M2) return static_cast<T>(static_cast<float>(at<__nv_fp8_e5m2>(i)));
    if (dtype == DType::I64) return static_cast<T>(at<std::int64_t>(i));
    if (dtype == DType::I32) return static_cast<T>(at<std::int32_t>(i));
    if (dtype == DType::I16) return static_cast<T>(at<std::int16_t>(i));
    if (dtype == DType::I8) return static_cast<T>(at<std::int8_t>(i));
    return static_cast<T>(at<std::uint8_t>(i));
  }

  template <class Stored>
  __device__ Stored at(Index i) const {
    return static_cast<const Stored*>(data)[i];
  }

  const void* data;
  DType dtype;
  Strided position;
};

/// Rounds T into a floating-point tensor, or drops it if there is none.
template <class T>
struct Writer {
  Writer() = default;
  explicit Writer(const TensorView& view) : data(view.raw()), dtype(view.dtype()) {
    if (!is_float(dtype)) throw Error("expected a floating-point dtype, got " + to_string(dtype));
  }

  static Writer gradient(const BackwardCall& call, int input) {
    return call.wants_gradient(input) ? Writer(call.gradient(input)) : Writer();
  }

  __device__ void set(Index i, T value) const {
    if (data == nullptr) return;
    if (dtype == DType::BF16) static_cast<__nv_bfloat16*>(data)[i] = __nv_bfloat16(value);
    if (dtype == DType::F16) static_cast<__half*>(data)[i] = __half(value);
    if (dtype == DType::F8E4M3) static_cast<__nv_fp8_e4m3*>(data)[i] = __nv_fp8_e4m3(value);
    if (dtype == DType::F8E5M2) static_cast<__nv_fp8_e5m2*>(data)[i] = __nv_fp8_e5m2(value);
    if (dtype == DType::F32) static_cast<float*>(data)[i] = static_cast<float>(value);
    if (dtype == DType::F64) static_cast<double*>(data)[i] = value;
  }

  void* data = nullptr;
  DType dtype = DType::F32;
};

template <class T>
__global__ void convert(Reader<T> from, Writer<T> to, Index size) {
  for (Index i = thread_in_grid(); i < size; i += threads_in_grid()) to.set(i, from[i]);
}

/// Zeros of T, to accumulate in before rounding once. Its end waits for the call's stream.
template <class T>
class Scratch {
 public:
  Scratch(const KernelCall& call, Index size)
      : device_(call.device()), stream_(call.stream()), size_(size) {
    void* memory = nullptr;
    const std::size_t bytes = std::max<Index>(size, 1) * sizeof(T);
    check(cudaMalloc(&memory, bytes));
    data_.reset(static_cast<T*>(memory), [stream = stream_](T* used) {
      cudaStreamSynchronize(stream);
      cudaFree(used);
    });
    check(cudaMemsetAsync(memory, 0, bytes, stream_));
  }

  /// A view's elements, converted and contiguous.
  static Scratch copy_of(const KernelCall& call, const ConstTensorView& view) {
    Scratch copy(call, view.size());
    launch_threads(convert<T>, view.size(), call.stream(), Reader<T>(view), Writer<T>(copy.view()),
                   view.size());
    return copy;
  }

  T* data() const { return data_.get(); }
  TensorView view() const { return {data(), DTypeOf<T>::value, device_, Shape{size_}}; }
  void store(const Writer<T>& to) const {
    launch_threads(convert<T>, size_, stream_, Reader<T>(view()), to, size_);
  }

 private:
  Device device_;
  cudaStream_t stream_;
  Index size_;
  std::shared_ptr<T> data_;
};

}  // namespace gradcheck::ops::cuda
