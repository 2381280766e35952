// Splits an input into blocks that reach disjoint outputs, so that one evaluation can probe them
// all. Private.
#pragma once

#include <optional>
#include <vector>

#include <gradcheck/engine/oracle.hpp>

namespace gradcheck::detail {

/// A probe showed that blocks are not independent after all.
struct WrongBlocks {};

template <class Result>
struct OutputSums {
  std::vector<Result> per_block;
  /// Over the outputs that the input does not reach.
  Result unreached;
};

class Blocks {
 public:
  /// One block, which assumes nothing.
  static Blocks whole(const Problem& problem, int input);
  /// Finds the axes along which slices are independent. `spacing`, relative to an element's
  /// reach, is a step that moves the outputs.
  static Blocks discover(Oracle& oracle, int input, double spacing);

  Index count() const { return starts_.size(); }
  /// Input elements per block.
  Index size() const { return offsets_.size(); }
  /// The longest axis inside a block.
  Index longest_axis() const { return longest_axis_; }

  /// An element is its block's start plus its member's offset. Offsets ascend.
  const Mirrored<Index>& starts() const { return starts_; }
  const Mirrored<Index>& offsets() const { return offsets_; }
  Index block_of_element(Index element) const;
  /// The direction that holds just this element, in the order of offsets().
  Direction direction_of_element(Index element) const;

  /// Positions among all the outputs.
  std::vector<Index> outputs_of(Index block) const;

  template <class Pass>
  std::vector<typename Pass::Result> sum_elements(const Pass& pass) const {
    return executor_.reduce({0, count(), size(), starts_.for_passes(), offsets_.for_passes()},
                            pass);
  }

  template <class Pass>
  OutputSums<typename Pass::Result> sum_outputs(const Pass& pass) const {
    OutputSums<typename Pass::Result> sums{};
    for (const OutputLayout& output : outputs_) {
      auto results = executor_.reduce(output.segments(), pass);
      if (!output.is_reached) {
        sums.unreached.merge(results.front());
      } else if (sums.per_block.empty()) {
        sums.per_block = std::move(results);
      } else {
        for (Index block = 0; block < count(); ++block) sums.per_block[block].merge(results[block]);
      }
    }
    sums.per_block.resize(count());
    return sums;
  }

 private:
  /// An independent input axis, and for each output the axis that follows it. That is -1 for an
  /// output that does not move.
  struct Split {
    int axis;
    std::vector<int> output_axes;
  };

  /// One output tensor: a segment per block, or a single one if the input does not reach it.
  struct OutputLayout {
    Segments segments() const {
      return {0, starts.size(), length, starts.for_passes(),
              offsets ? offsets->for_passes() : nullptr};
    }

    bool is_reached;
    Index length;
    Mirrored<Index> starts;
    /// Nothing for consecutive outputs.
    std::optional<Mirrored<Index>> offsets;
  };

  Blocks(const Problem& problem, int input, const std::vector<Split>& splits);
  /// `first` is the output's position among them all.
  OutputLayout lay_out(const std::vector<Split>& splits, std::size_t output, const Shape& shape,
                       Index first) const;

  Executor executor_;
  Shape shape_;
  /// Per input axis: its stride among the blocks, or 0 if it lies inside them.
  std::vector<Index> block_strides_;
  Mirrored<Index> starts_;
  Mirrored<Index> offsets_;
  std::vector<OutputLayout> outputs_;
  Index longest_axis_ = 1;
};

}  // namespace gradcheck::detail
