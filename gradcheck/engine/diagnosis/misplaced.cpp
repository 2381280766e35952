#include <algorithm>
#include <map>
#include <numeric>

#include <gradcheck/core/text.hpp>
#include <gradcheck/engine/diagnosis/fit.hpp>
#include <gradcheck/engine/diagnosis/misplaced.hpp>

namespace gradcheck::detail {
namespace {

constexpr Index kTested = 512;
constexpr Index kLongestPermutedAxis = 64;
constexpr Index kLongestShiftedAxis = Index{1} << 16;
constexpr int kMostPermutedAxes = 5;

class PlaceSearch {
 public:
  PlaceSearch(const Evidence& evidence, const Knowns& known)
      : evidence_(evidence),
        gradient_(evidence.failed().gradient),
        shape_(gradient_.shape()),
        strides_(shape_.strides()),
        all_(known),
        known_(some_of(known, kTested)),
        wrong_(some_of(those_of(known, &Known::is_wrong), kTested)) {}

  std::optional<Diagnosis> run() const {
    if (auto diagnosis = exchanged_elements()) return diagnosis;
    if (wrong_.size() < 3) return std::nullopt;
    if (auto diagnosis = permuted_axes()) return diagnosis;
    if (auto diagnosis = other_row_stride()) return diagnosis;
    for (int axis = 0; axis < shape_.rank(); ++axis) {
      if (auto diagnosis = moved_along(axis)) return diagnosis;
    }
    for (int axis = 0; axis < shape_.rank(); ++axis) {
      if (auto diagnosis = permuted_along(axis)) return diagnosis;
    }
    return std::nullopt;
  }

 private:
  /// Where an element's true value is to be found, or -1 if it is lost.
  using Destination = std::function<Index(Index)>;

  Index index_of(Index element, int axis) const { return element / strides_[axis] % shape_[axis]; }
  Index with_index(Index element, int axis, Index index) const {
    if (index < 0 || index >= shape_[axis]) return -1;
    return element + (index - index_of(element, axis)) * strides_[axis];
  }

  bool holds(const Knowns& known, const Destination& destination, double alternatives) const {
    const auto is_kept = [&](const Known& each) { return destination(each.element) >= 0; };
    const auto is_found = [&](const Known& each) {
      return !is_kept(each) || each.fits(gradient_.at(destination(each.element)));
    };
    if (!std::ranges::all_of(known, is_found)) return false;
    // A true zero is found anywhere in a gradient that has many.
    const Knowns telling =
        those_of(known, [&](const Known& each) { return is_kept(each) && each.is_clear(); });
    const auto explained = [&](const Known& each) {
      return each.kernel - gradient_.at(destination(each.element));
    };
    return 2 * std::ranges::count_if(known, is_kept) >= std::ssize(known) &&
           explains(telling, explained, {.alternatives = alternatives});
  }

  std::optional<Diagnosis> exchanged_elements() const {
    if (wrong_.size() != 2 || !wrong_[0].fits(wrong_[1].kernel) ||
        !wrong_[1].fits(wrong_[0].kernel))
      return std::nullopt;
    const Index sum = wrong_[0].element + wrong_[1].element;
    const auto explained = [&](const Known& each) {
      return each.kernel - gradient_.at(sum - each.element);
    };
    if (!explains(wrong_, explained)) return std::nullopt;
    return Diagnosis{Pattern::Misplaced, "their values are exchanged"};
  }

  // The tensor was written with its axes in another order, or read so.
  std::optional<Diagnosis> permuted_axes() const {
    const int rank = shape_.rank();
    std::vector<int> order(rank);
    std::iota(order.begin(), order.end(), 0);
    const auto first = order.end() - std::min(rank, kMostPermutedAxes);
    while (std::next_permutation(first, order.end())) {
      std::vector<Index> strides(rank);
      for (Index k = rank - 1, stride = 1; k >= 0; stride *= shape_[order[k--]])
        strides[order[k]] = stride;
      const auto converted = [&](const std::vector<Index>& from, const std::vector<Index>& to) {
        return [&](Index element) {
          Index position = 0;
          for (int axis = 0; axis < rank; ++axis)
            position += element / from[axis] % shape_[axis] * to[axis];
          return position;
        };
      };
      if (!holds(known_, converted(strides_, strides), 2 * rank) &&
          !holds(known_, converted(strides, strides_), 2 * rank))
        continue;
      if (std::ranges::is_sorted(order.begin(), order.end() - 1) && order.back() == rank - 2)
        return Diagnosis{Pattern::Transposed, "the last two axes are transposed"};
      return Diagnosis{Pattern::Transposed,
                       fmt::format("the values are right, but with its axes in the order {}",
                                   join(order, ", "))};
    }
    return std::nullopt;
  }

  // As when a row is padded in one place and not in another.
  std::optional<Diagnosis> other_row_stride() const {
    constexpr Index kMostPadding = 256;
    if (shape_.rank() < 2) return std::nullopt;
    const Index width = shape_[-1];
    for (Index stride = std::max(width - kMostPadding, width / 2 + 1);
         stride <= width + kMostPadding; ++stride) {
      const auto stored = [&](Index i) {
        const Index position = i / width * stride + i % width;
        return i % width < stride && position < shape_.size() ? position : -1;
      };
      if (stride != width && holds(known_, stored, 2 * kMostPadding))
        return Diagnosis{Pattern::Misplaced,
                         fmt::format("the values are right, but stored with rows {} apart, not {}",
                                     stride, width)};
    }
    return std::nullopt;
  }

  std::optional<Diagnosis> moved_along(int axis) const {
    const Index extent = shape_[axis];
    const auto reversed = [&](Index i) {
      return with_index(i, axis, extent - 1 - index_of(i, axis));
    };
    if (extent > 2 && holds(known_, reversed, shape_.rank()))
      return Diagnosis{Pattern::Misplaced,
                       "the values are right, but reversed along " + evidence_.name_axis(axis)};
    if (extent < 3 || extent > kLongestShiftedAxis) return std::nullopt;
    for (Index distance = 1; distance <= extent / 2; ++distance) {
      for (const Index shift : {distance, -distance}) {
        const auto shifted = [&](Index i) {
          return with_index(i, axis, index_of(i, axis) + shift);
        };
        if (!holds(known_, shifted, static_cast<double>(extent))) continue;
        const auto wrapped = [&](Index i) {
          return with_index(i, axis, (index_of(i, axis) + shift + extent) % extent);
        };
        if (2 * distance == extent && holds(known_, wrapped, 1))
          return Diagnosis{Pattern::Misplaced, "the values are right, but with the two halves of " +
                                                   evidence_.name_axis(axis) + " exchanged"};
        return Diagnosis{Pattern::Misplaced,
                         fmt::format("the values are right, but shifted by {:+} along {}", shift,
                                     evidence_.name_axis(axis))};
      }
    }
    return std::nullopt;
  }

  std::optional<Diagnosis> permuted_along(int axis) const {
    const Index extent = shape_[axis];
    if (extent > kLongestPermutedAxis) return std::nullopt;
    std::map<Index, Knowns> slices;
    for (const Known& each : all_) slices[index_of(each.element, axis)].push_back(each);
    std::vector<std::string> moves;
    for (const auto& [index, members] : slices) {
      if (std::ranges::none_of(members, &Known::is_wrong)) continue;
      const Knowns tested = some_of(members, kTested);
      Index found = 0;
      const auto is_at_found = [&](Index i) { return with_index(i, axis, found); };
      while (found < extent && !holds(tested, is_at_found, static_cast<double>(extent))) ++found;
      if (found == extent) return std::nullopt;
      moves.push_back(fmt::format("{} is at {}", index, found));
    }
    if (moves.size() > 4) {
      moves.resize(5);
      moves.back() = "...";
    }
    return Diagnosis{Pattern::Misplaced,
                     fmt::format("the values are right, but with {} in another order: index {}",
                                 evidence_.name_axis(axis), join(moves, ", "))};
  }

  const Evidence& evidence_;
  const Tensor& gradient_;
  const Shape& shape_;
  std::vector<Index> strides_;
  const Knowns& all_;
  Knowns known_;
  Knowns wrong_;
};

}  // namespace

std::optional<Diagnosis> as_misplaced(const Evidence& evidence, const Knowns& known) {
  return PlaceSearch(evidence, known).run();
}

}  // namespace gradcheck::detail
