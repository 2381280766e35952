// The runtime: memory that the host cannot touch, and work that waits until it is asked for.
#include <algorithm>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include <sys/mman.h>

#include "tests/emulation/machine.hpp"

namespace gradcheck::emulation {
namespace {

class Memory {
 public:
  void* allocate(std::size_t bytes) {
    char* place = arena_;
    for (const auto& [start, size] : blocks_) {
      if (place + bytes <= start) break;
      place = start + (size + kAlignment - 1) / kAlignment * kAlignment;
    }
    blocks_[place] = bytes;
    // cudaMalloc does not clear memory.
    const Access access(*this);
    std::memset(place, 0xcd, bytes);
    return place;
  }

  std::size_t release(void* start) { return blocks_.extract(static_cast<char*>(start)).mapped(); }

  bool holds(const void* start, std::size_t bytes) const {
    auto block = blocks_.upper_bound(static_cast<const char*>(start));
    if (block-- == blocks_.begin()) return false;
    return static_cast<const char*>(start) + bytes <= block->first + block->second;
  }

  /// While one exists, the memory can be read and written.
  class Access {
   public:
    explicit Access(const Memory& memory) : start_(memory.arena_), bytes_(memory.extent()) {
      mprotect(start_, bytes_, PROT_READ | PROT_WRITE);
    }
    Access(const Access&) = delete;
    Access& operator=(const Access&) = delete;
    ~Access() { mprotect(start_, bytes_, PROT_NONE); }

   private:
    char* start_;
    std::size_t bytes_;
  };

 private:
  static constexpr std::size_t kAlignment = 256;

  std::size_t extent() const {
    return blocks_.empty() ? 0 : blocks_.rbegin()->first + blocks_.rbegin()->second - arena_;
  }

  char* arena_ = static_cast<char*>(mmap(nullptr, 4 * Machine().capacity, PROT_NONE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::map<char*, std::size_t, std::less<>> blocks_;
};

Memory memory;
std::vector<std::function<void()>> queue;
cudaError_t last_error = cudaSuccess;

}  // namespace

Machine& machine() {
  static Machine state;
  return state;
}

void enqueue(std::function<void()> work) { queue.push_back(std::move(work)); }

cudaError_t record(cudaError_t status) {
  if (status != cudaSuccess) last_error = status;
  return status;
}

}  // namespace gradcheck::emulation

using namespace gradcheck::emulation;

const char* cudaGetErrorName(cudaError_t error) {
  static const std::map<cudaError_t, const char*> names{
      {cudaSuccess, "cudaSuccess"},
      {cudaErrorInvalidValue, "cudaErrorInvalidValue"},
      {cudaErrorMemoryAllocation, "cudaErrorMemoryAllocation"},
      {cudaErrorInvalidConfiguration, "cudaErrorInvalidConfiguration"},
      {cudaErrorInsufficientDriver, "cudaErrorInsufficientDriver"},
      {cudaErrorNoDevice, "cudaErrorNoDevice"},
      {cudaErrorInvalidDevice, "cudaErrorInvalidDevice"},
      {cudaErrorIllegalAddress, "cudaErrorIllegalAddress"}};
  return names.at(error);
}

const char* cudaGetErrorString(cudaError_t /*error*/) { return "emulated"; }
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = machine().driver_version;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = machine().device_count;
  if (machine().driver_version == 0) return record(cudaErrorInsufficientDriver);
  return record(*count == 0 ? cudaErrorNoDevice : cudaSuccess);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {"emulated on the host", machine().capacity, 0, 0};
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = std::max(machine().current_device, 0);
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device >= machine().device_count) return record(cudaErrorInvalidDevice);
  machine().current_device = device;
  machine().has_context.at(device) = true;  // As from CUDA 12 on.
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  if (!queue.empty()) {
    const Memory::Access access(memory);
    for (const auto& work : std::exchange(queue, {})) work();
  }
  return record(machine().lasting_error);
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  *stream = reinterpret_cast<cudaStream_t>(&queue);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) { return cudaDeviceSynchronize(); }

cudaError_t cudaMalloc(void** start, std::size_t bytes) {
  if (machine().allocated + bytes > machine().capacity) return record(cudaErrorMemoryAllocation);
  machine().allocated += bytes;
  *start = memory.allocate(bytes);
  return cudaSuccess;
}

cudaError_t cudaFree(void* start) {
  const cudaError_t status = cudaDeviceSynchronize();
  machine().allocated -= memory.release(start);
  return status;
}

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  const bool is_due = machine().copies_until_failure == 0;
  if (machine().copies_until_failure >= 0) --machine().copies_until_failure;
  if (memory.holds(to, bytes) != (kind != cudaMemcpyDeviceToHost) ||
      memory.holds(from, bytes) != (kind != cudaMemcpyHostToDevice) || is_due) {
    return record(cudaErrorInvalidValue);
  }
  if (kind == cudaMemcpyDeviceToHost) machine().downloaded += bytes;
  enqueue([=] { std::memcpy(to, from, bytes); });
  return kind == cudaMemcpyDeviceToDevice ? cudaSuccess : cudaDeviceSynchronize();
}

cudaError_t cudaMemset(void* to, int value, std::size_t bytes) {
  if (!memory.holds(to, bytes)) return record(cudaErrorInvalidValue);
  enqueue([=] { std::memset(to, value, bytes); });
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t /*stream*/) {
  return cudaMemset(to, value, bytes);
}
