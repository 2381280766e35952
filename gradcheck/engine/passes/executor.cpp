#include <list>
#include <mutex>

#include <gradcheck/engine/passes/executor.hpp>

namespace gradcheck::detail {

/// Keeps the last few arrays that were released. Fresh memory costs more than a pass over it.
class Executor::Pool {
 public:
  using Memory = std::shared_ptr<std::byte>;

  Memory take(std::size_t bytes, Backend& backend) {
    const std::scoped_lock lock(mutex_);
    std::list<Spare>& spares = spares_for(bytes);
    if (const auto found = std::ranges::find(spares, bytes, &Spare::bytes); found != spares.end()) {
      Memory memory = std::move(found->memory);
      spares.erase(found);
      return memory;
    }
    try {
      return backend.allocate(bytes);
    } catch (const DeviceOutOfMemory&) {
      small_.clear();
      large_.clear();
      return backend.allocate(bytes);
    }
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    large_.clear();
  }

  void keep(Memory memory, std::size_t bytes) {
    constexpr std::size_t kMostKept = 6;
    const std::scoped_lock lock(mutex_);
    std::list<Spare>& spares = spares_for(bytes);
    spares.push_front({std::move(memory), bytes});
    if (spares.size() > kMostKept) spares.pop_back();
  }

 private:
  struct Spare {
    Memory memory;
    std::size_t bytes;
  };

  // Sums come and go often, and must not push out the arrays that are as long as a tensor.
  std::list<Spare>& spares_for(std::size_t bytes) {
    largest_ = std::max(largest_, bytes);
    return bytes < largest_ / 8 ? small_ : large_;
  }

  std::mutex mutex_;
  std::size_t largest_ = 0;
  std::list<Spare> small_;
  std::list<Spare> large_;
};

Executor::Executor(Device device, int threads)
    : device_(device),
      backend_(&Backend::of(device)),
      runner_(backend_->pass_runner()),
      threads_(thread_count(threads)),
      pool_(std::make_shared<Pool>()) {}

std::shared_ptr<std::byte> Executor::allocate(std::size_t bytes) const {
  const Pool::Memory memory = pool_->take(bytes, *backend_);
  return {memory.get(), [pool = pool_, memory, bytes](std::byte*) { pool->keep(memory, bytes); }};
}

void Executor::fill_with_zeros(double* values, Index size) const {
  if (runner_ != nullptr) return backend_->fill(values, std::byte{0}, size * sizeof(double));
  parallel_ranges(size, threads_,
                  [&](Index begin, Index end) { std::fill(values + begin, values + end, 0.0); });
}

void Executor::copy(double* to, const double* from, Index size) const {
  if (runner_ != nullptr) return backend_->copy(to, from, size * sizeof(double));
  parallel_ranges(size, threads_,
                  [&](Index begin, Index end) { std::copy(from + begin, from + end, to + begin); });
}

DeviceArray<double> Executor::zeros(Index size) const {
  DeviceArray<double> array = make(size);
  fill_with_zeros(array.data(), size);
  return array;
}

DeviceArray<double> Executor::widen(std::span<const ConstTensorView> tensors) const {
  Index size = 0;
  for (const ConstTensorView& tensor : tensors) size += tensor.size();
  DeviceArray<double> wide = make(size);
  double* next = wide.data();
  for (const ConstTensorView& tensor : tensors) {
    const std::size_t bytes = tensor.size() * size_of(tensor.dtype());
    const auto copy = tensor.device() == device_ ? nullptr : allocate(bytes);
    if (copy && tensor.device().is_cpu()) {
      backend_->upload(copy.get(), tensor.raw(), bytes);
    } else if (copy) {
      backend_->upload(copy.get(), to_host(tensor).bytes().data(), bytes);
    }
    for_each(tensor.size(), pass::Widen{copy ? copy.get() : tensor.raw(), tensor.dtype(), next});
    next += tensor.size();
  }
  return wide;
}

DeviceArray<double> Executor::widen(std::span<const Tensor> tensors) const {
  return widen(std::vector<ConstTensorView>(tensors.begin(), tensors.end()));
}

DeviceArray<double> Executor::read(std::span<const ConstTensorView> tensors) const {
  if (tensors.size() != 1 || tensors[0].dtype() != DType::F64 || tensors[0].device() != device_)
    return widen(tensors);
  return {*this,
          {std::shared_ptr<void>(), const_cast<double*>(tensors[0].data<double>())},
          tensors[0].size()};
}

void Executor::release_spares() const { pool_->clear(); }

double Executor::select(const DeviceArray<double>& magnitudes, Index rank) const {
  if (runner_ != nullptr) return runner_->select(magnitudes, rank);
  double* const first = magnitudes.data();
  std::nth_element(first, first + rank, first + magnitudes.size());
  return first[rank];
}

std::vector<Octave> Executor::octaves(const DeviceArray<double>& magnitudes, Index finite) const {
  if (finite == 0) return {};
  if (runner_ != nullptr) return runner_->octaves(magnitudes, finite);
  std::vector<Octave> octaves(kOctaveSlots);
  for (const double magnitude : std::span(magnitudes.data(), magnitudes.size())) {
    if (magnitude == pass::kLeftOut) continue;
    const int exponent = octave_of(magnitude);
    Octave& octave = octaves[octave_slot(exponent)];
    octave = {exponent, octave.count + 1, octave.sum + magnitude};
  }
  std::erase_if(octaves, [](const Octave& octave) { return octave.count == 0; });
  return octaves;
}

}  // namespace gradcheck::detail
