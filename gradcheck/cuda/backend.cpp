#include <algorithm>
#include <atomic>
#include <mutex>

#include <cuda_runtime_api.h>

#include <gradcheck/core/text.hpp>
#include <gradcheck/cuda/backend.hpp>
#include <gradcheck/engine/passes/runner.hpp>

namespace gradcheck::detail {
namespace {

std::string describe(cudaError_t status) {
  return fmt::format("{} ({})", cudaGetErrorName(status), cudaGetErrorString(status));
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(int index, const MakeRunner& make_runner, ContextCalls driver)
      : index_(index), driver_(driver), runner_(make_runner(*this)) {
    cudaDeviceProp properties{};
    if (const cudaError_t status = cudaGetDeviceProperties(&properties, index);
        status != cudaSuccess) {
      throw_error("cannot query GPU {}: {}", index, describe(status));
    }
    description_ =
        fmt::format("{}, sm_{}{}, {:.0f} GiB", properties.name, properties.major, properties.minor,
                    static_cast<double>(properties.totalGlobalMem) * 0x1p-30);
  }

  std::string description() const override { return description_; }

  std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
    void* memory = nullptr;
    call(fmt::format("allocating {} bytes", bytes),
         [&] { return cudaMalloc(&memory, std::max<std::size_t>(bytes, 1)); });
    // cudaFree can only repeat an error, which the next call reports.
    return {static_cast<std::byte*>(memory), [index = index_, driver = driver_](std::byte* used) {
              const Current current(index, driver);
              cudaFree(used);
            }};
  }

  void upload(void* to, const void* from, std::size_t bytes) override {
    transfer("copying to the device", to, from, bytes, cudaMemcpyHostToDevice);
  }
  void download(void* to, const void* from, std::size_t bytes) override {
    transfer("copying from the device", to, from, bytes, cudaMemcpyDeviceToHost);
  }
  void copy(void* to, const void* from, std::size_t bytes) override {
    transfer("copying on the device", to, from, bytes, cudaMemcpyDeviceToDevice);
  }

  void fill(void* to, std::byte value, std::size_t bytes) override {
    if (bytes > 0)
      call("filling device memory", [&] { return cudaMemset(to, static_cast<int>(value), bytes); });
  }

  bool are_equal(const void* a, const void* b, std::size_t bytes) override {
    return bytes == 0 || runner_->are_equal(a, b, bytes);
  }

  void launch(const std::function<void()>& launcher) override {
    call("", [&] {
      cudaGetLastError();  // One that was left earlier is not this launcher's.
      try {
        launcher();
      } catch (...) {
        wait_for_kernels();  // They still use the buffers, and may be the cause.
        throw;
      }
      const cudaError_t status = cudaGetLastError();
      wait_for_kernels();
      return status;
    });
  }

  // A blocking stream, so that work on it and on the default stream stays in order.
  Stream stream() override {
    const std::scoped_lock lock(stream_mutex_);
    if (stream_ == nullptr) call("creating a stream", [&] { return cudaStreamCreate(&stream_); });
    return stream_;
  }

  PassRunner* pass_runner() override { return runner_.get(); }

 private:
  /// Makes a GPU the thread's current one, and then gives the thread back its context, or none.
  struct Current {
    Current(int index, ContextCalls driver) : driver(driver) {
      driver.get_current(&previous);
      status = cudaSetDevice(index);
    }
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current() { driver.set_current(previous); }

    ContextCalls driver;
    void* previous = nullptr;
    cudaError_t status;
  };

  void transfer(std::string_view what, void* to, const void* from, std::size_t bytes,
                cudaMemcpyKind kind) {
    if (bytes > 0) call(what, [&] { return cudaMemcpy(to, from, bytes, kind); });
  }

  // Even cudaMemcpy and cudaMemset may return before the device is done.
  void call(std::string_view what, const std::function<cudaError_t()>& function) {
    if (const cudaError_t earlier = lasting_error_; earlier != cudaSuccess) {
      throw DeviceError("an earlier kernel left the GPU unusable, with " + describe(earlier) +
                        "; run this case in a new process");
    }
    const Current current(index_, driver_);
    check("selecting the device", current.status);
    check(what, function());
    check(what, cudaDeviceSynchronize());
  }

  // An error that outlives its report, as an illegal access does, has ended the context.
  void wait_for_kernels() {
    const cudaError_t status = cudaDeviceSynchronize();
    if (status != cudaSuccess) lasting_error_ = cudaDeviceSynchronize();
    check("", status);
  }

  static void check(std::string_view what, cudaError_t status) {
    if (status == cudaSuccess) return;
    const std::string message =
        fmt::format("{}{}{}", what, what.empty() ? "" : ": ", describe(status));
    if (status == cudaErrorMemoryAllocation) throw DeviceOutOfMemory(message);
    throw DeviceError(message);
  }

  int index_;
  ContextCalls driver_;
  std::unique_ptr<PassRunner> runner_;
  std::string description_;
  std::mutex stream_mutex_;
  cudaStream_t stream_ = nullptr;
  std::atomic<cudaError_t> lasting_error_ = cudaSuccess;
};

}  // namespace

Platform::Backends find_gpus(const MakeRunner& make_runner,
                             const std::function<ContextCalls()>& driver) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (int version = 0;
      status != cudaSuccess && cudaDriverGetVersion(&version) == cudaSuccess && version == 0) {
    throw Error("no CUDA driver is installed");
  }
  if (status != cudaSuccess || count == 0)
    throw_error("no usable GPU: {}", describe(status == cudaSuccess ? cudaErrorNoDevice : status));
  Platform::Backends backends;
  for (int index = 0; index < count; ++index)
    backends.push_back(std::make_unique<CudaBackend>(index, make_runner, driver()));
  return backends;
}

}  // namespace gradcheck::detail
