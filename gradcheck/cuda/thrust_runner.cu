#include <new>
#include <utility>

#include <thrust/equal.h>
#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/sort.h>
#include <thrust/system_error.h>

#include <gradcheck/cuda/thrust_runner.hpp>
#include <gradcheck/engine/passes/executor.hpp>

namespace gradcheck::detail {
namespace {

// A sum is split over lanes, which take every so-manyth member, so that neighbouring threads read
// neighbouring elements. Its order is fixed; thrust::reduce_by_key's changes from run to run.
constexpr Index kMembersPerLane = 128;

Index lanes_for(Index length) { return (length - 1) / kMembersPerLane + 1; }

template <class Pass>
struct MapMember {
  GRADCHECK_HOST_DEVICE void operator()(Index thread) const {
    const Index segment = segments.first + thread / segments.length;
    const Index member = thread % segments.length;
    const Run run = segments[segment];
    if (member < run.size) pass(segment, run[member]);
  }

  Segments segments;
  Pass pass;
};

template <class Pass>
struct FoldLane {
  GRADCHECK_HOST_DEVICE void operator()(Index thread) const {
    const Index segment = segments.first + thread / lanes;
    const Run run = segments[segment];
    typename Pass::Result result;
    for (Index member = thread % lanes; member < run.size; member += lanes)
      pass(segment, run[member], result);
    results[thread] = result;
  }

  Segments segments;
  Pass pass;
  Index lanes;
  typename Pass::Result* results;
};

template <class Part>
struct MergeParts {
  using Result = Part;
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i, Part& whole) const {
    whole.merge(parts[i]);
  }

  const Part* parts;
};

/// The position of each octave's first magnitude, among sorted ones.
struct FindOctaveStart {
  GRADCHECK_HOST_DEVICE void operator()(Index i) const {
    const int exponent = octave_of(sorted[i]);
    if (i == 0 || exponent != octave_of(sorted[i - 1])) starts[octave_slot(exponent)] = i;
  }

  const double* sorted;
  Index* starts;
};

struct SumValues {
  using Result = pass::Total;
  GRADCHECK_HOST_DEVICE void operator()(Index /*segment*/, Index i, pass::Total& total) const {
    total.merge({1, values[i], values[i]});
  }

  const double* values;
};

class ThrustRunner final : public PassRunner {
 public:
  explicit ThrustRunner(OnDevice on_device) : on_device_(std::move(on_device)) {}

  void for_each(const Segments& segments, const pass::AnyMap& any) override {
    std::visit([&](const auto& pass) { map(segments, pass); }, any);
  }

  void reduce(const Executor& executor, const Segments& segments, const pass::AnyReduction& any,
              void* results) override {
    std::visit([&](const auto& pass) { fold(executor, segments, pass, results); }, any);
  }

  bool are_equal(const void* a, const void* b, std::size_t bytes) override {
    const auto* const first = static_cast<const std::uint8_t*>(a);
    bool equal = false;
    run([&] {
      equal =
          thrust::equal(thrust::device, first, first + bytes, static_cast<const std::uint8_t*>(b));
    });
    return equal;
  }

  double select(const DeviceArray<double>& magnitudes, Index rank) override {
    sort(magnitudes);
    return magnitudes.download(rank);
  }

  std::vector<Octave> octaves(const DeviceArray<double>& magnitudes, Index finite) override {
    const Executor& executor = magnitudes.executor();
    sort(magnitudes);
    const DeviceArray<Index> slots = executor.upload(std::vector<Index>(kOctaveSlots, -1));
    for_each_thread(finite, FindOctaveStart{magnitudes.data(), slots.data()});
    std::vector<Index> starts = slots.download();
    std::erase(starts, -1);
    starts.push_back(finite);

    std::vector<Octave> found;
    for (std::size_t i = 0; i + 1 < starts.size(); ++i) {
      pass::Total total;
      fold(executor, Segments::all(starts[i + 1] - starts[i]),
           SumValues{magnitudes.data() + starts[i]}, &total);
      found.push_back({octave_of(total.largest), total.count, total.sum});
    }
    return found;
  }

 private:
  void run(const std::function<void()>& algorithm) const {
    try {
      on_device_(algorithm);
    } catch (const thrust::system_error& error) {
      throw DeviceError(std::string("a pass of the engine failed: ") + error.what());
    } catch (const std::bad_alloc& error) {
      throw DeviceOutOfMemory(std::string("a pass of the engine ran out of memory: ") +
                              error.what());
    }
  }

  void sort(const DeviceArray<double>& values) const {
    run([&] { thrust::sort(thrust::device, values.data(), values.data() + values.size()); });
  }

  template <class Function>
  void for_each_thread(Index count, const Function& function) const {
    run([&] {
      thrust::for_each_n(thrust::device, thrust::counting_iterator<Index>(0), count, function);
    });
  }

  template <class Pass>
  void map(const Segments& segments, const Pass& pass) const {
    for_each_thread(segments.count * segments.length, MapMember<Pass>{segments, pass});
  }

  template <class Pass>
  void fold(const Executor& executor, const Segments& segments, const Pass& pass,
            void* results) const {
    using Result = typename Pass::Result;
    const Index lanes = lanes_for(segments.length);
    const DeviceArray<Result> parts = executor.make<Result>(segments.count * lanes);
    for_each_thread(parts.size(), FoldLane<Pass>{segments, pass, lanes, parts.data()});
    if (lanes == 1)
      return executor.backend().download(results, parts.data(), segments.count * sizeof(Result));
    fold(executor, Segments{0, segments.count, lanes}, MergeParts<Result>{parts.data()}, results);
  }

  OnDevice on_device_;
};

}  // namespace

std::unique_ptr<PassRunner> make_thrust_runner(OnDevice on_device) {
  return std::make_unique<ThrustRunner>(std::move(on_device));
}

}  // namespace gradcheck::detail
