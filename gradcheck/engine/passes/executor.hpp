// Holds the engine's arrays on one device, and runs passes over them there. Private.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include <gradcheck/core/parallel.hpp>
#include <gradcheck/core/tensor.hpp>
#include <gradcheck/device/backend.hpp>
#include <gradcheck/device/view.hpp>
#include <gradcheck/engine/passes/runner.hpp>

namespace gradcheck::detail {

/// Cheap to copy. On the host it may be used from several threads at once, and its results do not
/// depend on their number.
class Executor {
 public:
  /// `threads` is as in the config.
  explicit Executor(Device device = Device::cpu(), int threads = 1);

  Device device() const { return device_; }
  Backend& backend() const { return *backend_; }
  int threads() const { return threads_; }
  Executor on_host() const { return device_.is_cpu() ? *this : Executor(Device::cpu(), threads_); }

  /// Not initialised.
  template <class T = double>
  DeviceArray<T> make(Index size) const;
  DeviceArray<double> zeros(Index size) const;
  void fill_with_zeros(double* values, Index size) const;
  void copy(double* to, const double* from, Index size) const;
  template <class T>
  DeviceArray<T> upload(std::vector<T> values) const;
  /// The tensors' elements in double, end to end.
  DeviceArray<double> widen(std::span<const ConstTensorView> tensors) const;
  DeviceArray<double> widen(std::span<const Tensor> tensors) const;
  /// The same, not to be written. A lone f64 tensor on this device is lent, and must outlive it.
  DeviceArray<double> read(std::span<const ConstTensorView> tensors) const;
  /// Frees the arrays that were kept for reuse, ahead of other work that needs the room.
  void release_spares() const;

  template <class Pass>
  void for_each(const Segments& segments, const Pass& pass) const;
  template <class Pass>
  void for_each(Index size, const Pass& pass) const {
    for_each(Segments::all(size), pass);
  }

  /// One Result per segment.
  template <class Pass>
  std::vector<typename Pass::Result> reduce(const Segments& segments, const Pass& pass) const;
  template <class Pass>
  typename Pass::Result reduce(Index size, const Pass& pass) const {
    return reduce(Segments::all(size), pass).front();
  }

  /// These two take what TakeMagnitudes wrote, and may reorder it. Ranks count from the smallest.
  double select(const DeviceArray<double>& magnitudes, Index rank) const;
  /// Those that hold any of the `finite` magnitudes, the zeros first and then upwards.
  std::vector<Octave> octaves(const DeviceArray<double>& magnitudes, Index finite) const;

 private:
  class Pool;

  std::shared_ptr<std::byte> allocate(std::size_t bytes) const;

  /// On the host, a long segment is cut into pieces of kRangeLength.
  static Index pieces_per_segment(const Segments& segments) {
    return (segments.length - 1) / kRangeLength + 1;
  }
  template <class Visit>
  void visit_pieces(const Segments& segments, const Visit& visit) const;

  Device device_;
  Backend* backend_;
  PassRunner* runner_;
  int threads_;
  std::shared_ptr<Pool> pool_;
};

/// Elements in an executor's memory. Copies share them.
template <class T>
class DeviceArray {
 public:
  DeviceArray() = default;
  DeviceArray(Executor executor, std::shared_ptr<T> data, Index size)
      : executor_(std::move(executor)), data_(std::move(data)), size_(size) {}

  const Executor& executor() const { return executor_; }
  /// For passes. The host must not read through it.
  T* data() const { return data_.get(); }
  Index size() const { return size_; }

  DeviceArray part(Index begin, Index count) const {
    return {executor_, {data_, data() + begin}, count};
  }

  /// The same elements where the host can read them: these very ones, or else a copy.
  DeviceArray on_host() const {
    return executor_.device().is_cpu() ? *this : executor_.on_host().upload(download());
  }

  T download(Index position) const {
    T value{};
    executor_.backend().download(&value, data() + position, sizeof(T));
    return value;
  }
  std::vector<T> download() const {
    std::vector<T> values(size_);
    executor_.backend().download(values.data(), data(), size_ * sizeof(T));
    return values;
  }

 private:
  Executor executor_;
  std::shared_ptr<T> data_;
  Index size_ = 0;
};

/// A constant array that both the host and passes read.
template <class T>
class Mirrored {
 public:
  Mirrored() = default;
  Mirrored(const Executor& executor, std::vector<T> values)
      : host_(std::make_shared<std::vector<T>>(std::move(values))),
        device_(executor.device().is_cpu()
                    ? DeviceArray<T>(executor, {host_, host_->data()}, size())
                    : executor.upload(*host_)) {}

  Index size() const { return host_ ? std::ssize(*host_) : 0; }
  const std::vector<T>& on_host() const { return *host_; }
  const T& operator[](Index position) const { return (*host_)[position]; }
  const T* for_passes() const { return device_.data(); }

 private:
  std::shared_ptr<std::vector<T>> host_;
  DeviceArray<T> device_;
};

template <class T>
DeviceArray<T> Executor::make(Index size) const {
  return {*this, std::reinterpret_pointer_cast<T>(allocate(size * sizeof(T))), size};
}

template <class T>
DeviceArray<T> Executor::upload(std::vector<T> values) const {
  const Index size = std::ssize(values);
  if (device_.is_cpu()) {
    const auto kept = std::make_shared<std::vector<T>>(std::move(values));
    return {*this, {kept, kept->data()}, size};
  }
  DeviceArray<T> array = make<T>(size);
  backend_->upload(array.data(), values.data(), size * sizeof(T));
  return array;
}

// Calls visit(number of the piece, segment, run, begin, end).
template <class Visit>
void Executor::visit_pieces(const Segments& segments, const Visit& visit) const {
  const Index pieces = pieces_per_segment(segments);
  const Index total = segments.count * pieces;
  const Index per_job = std::max<Index>(1, kRangeLength / segments.length);
  const Index rounds = segments.period > 0 && pieces == 1 ? total / segments.period : 1;
  const auto run_job = [&](Index job, int /*thread*/) __attribute__((flatten)) {
    for (Index turn = job * per_job; turn < std::min(total, (job + 1) * per_job); ++turn) {
      const Index piece = rounds == 1 ? turn : turn % rounds * segments.period + turn / rounds;
      const Index segment = segments.first + (pieces == 1 ? piece : piece / pieces);
      const Index begin = pieces == 1 ? 0 : piece % pieces * kRangeLength;
      const Run run = segments[segment];
      visit(piece, segment, run, begin, std::min(run.size, begin + kRangeLength));
    }
  };
  if (total <= per_job) return run_job(0, 0);
  parallel_for((total - 1) / per_job + 1, threads_, run_job);
}

template <class Pass>
void Executor::for_each(const Segments& segments, const Pass& pass) const {
  if (segments.count == 0 || segments.length == 0) return;
  if (runner_ != nullptr) return runner_->for_each(segments, pass);
  visit_pieces(segments, [&](Index, Index segment, Run run, Index begin, Index end) {
    const Pass own = pass;  // Which no store can alias.
    if (run.offsets == nullptr) {
#ifdef _OPENMP
#pragma omp simd
#endif
      for (Index i = run.start + begin; i < run.start + end; ++i) own(segment, i);
    } else {
      for (Index member = begin; member < end; ++member) own(segment, run[member]);
    }
  });
}

template <class Pass>
std::vector<typename Pass::Result> Executor::reduce(const Segments& segments,
                                                    const Pass& pass) const {
  using Result = typename Pass::Result;
  std::vector<Result> results(segments.count);
  if (segments.count == 0 || segments.length == 0) return results;
  if (runner_ != nullptr) {
    runner_->reduce(*this, segments, pass, results.data());
    return results;
  }
  const Index pieces = pieces_per_segment(segments);
  std::vector<Result> partial(pieces == 1 ? 0 : segments.count * pieces);
  visit_pieces(segments, [&](Index piece, Index segment, Run run, Index begin, Index end) {
    const Pass own = pass;
    // Two sums, so that an addition need not wait for the last.
    Result result;
    Index member = begin;
    if (run.offsets == nullptr && end - begin >= 16) {
      Result other;
      for (; member + 1 < end; member += 2) {
        own(segment, run.start + member, result);
        own(segment, run.start + member + 1, other);
      }
      result.merge(other);
    }
    for (; member < end; ++member) own(segment, run[member], result);
    (pieces == 1 ? results : partial)[piece] = result;
  });
  for (Index piece = 0; piece < std::ssize(partial); ++piece)
    results[piece / pieces].merge(partial[piece]);
  return results;
}

}  // namespace gradcheck::detail
