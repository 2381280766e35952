// Splits an input into blocks that reach disjoint outputs, so that one evaluation can probe them
// all. Private.
#pragma once

#include <vector>

#include <gradcheck/engine/truth/oracle.hpp>

namespace gradcheck::detail {

/// A probe showed that blocks are not independent after all.
struct WrongBlocks {};

/// An independent input axis, and for each output the axis that follows it. That is -1 for an
/// output that does not move.
struct Split {
  int axis;
  std::vector<int> output_axes;
};

/// An input axis whose indices reach only nearby ones, on the same axis of the outputs.
struct Window {
  /// The outputs that a tile reaches, some of which may not exist.
  pass::IndexRange reach_of(Index index) const {
    return {reach.first + index * tile / step * output_step,
            reach.last + ((index + 1) * tile - 1) / step * output_step};
  }

  int axis;
  /// Moving on by `step` inputs moves the reach on by `output_step`.
  Index step;
  Index output_step;
  /// That of the first `step` inputs.
  pass::IndexRange reach;
  /// The axis is cut into tiles this long. Those that lie `colours` apart share no output.
  Index tile = 1;
  Index colours = 1;
};

struct Structure {
  std::vector<Split> splits{};
  std::vector<Window> windows{};
  /// With windows: the one output that the input reaches.
  std::size_t windowed_output = 0;
};

/// Blocks of one colour reach disjoint outputs. Without windows there is just one colour.
class Blocks {
 public:
  /// With no structure there is one block, which assumes nothing.
  Blocks(const Problem& problem, int input, Structure structure = {});

  const Structure& structure() const { return structure_; }
  Index count() const { return shape_.size() / size(); }
  /// Input elements per block.
  Index size() const { return offsets_.size(); }
  /// The longest axis inside a block.
  Index longest_axis() const { return std::ranges::max(extents_); }
  Index colour_count() const { return colour_count_; }
  Index colour_of(Index block) const { return colours_.empty() ? 0 : colours_[block]; }

  /// An element is its block's start plus its member's offset. Offsets ascend.
  Index start(Index block) const { return starts_.size() == 0 ? block * size() : starts_[block]; }
  const Mirrored<Index>& offsets() const { return offsets_; }
  /// A segment per block.
  Segments elements() const;
  Index block_of_element(Index element) const;
  /// The direction that holds just this element, in the order of offsets().
  Direction direction_of_element(Index element) const;

  /// Positions among all the outputs.
  std::vector<Index> outputs_of(Index block) const;
  template <class Visit>
  void visit_outputs(Index block, const Visit& visit) const {
    for (const OutputLayout& output : outputs_) {
      const Run run = output.on_host[block];
      for (Index k = 0; k < run.size; ++k) visit(run[k]);
    }
  }

  /// One Result per block, as is the next.
  template <class Pass>
  std::vector<typename Pass::Result> sum_elements(const Pass& pass) const {
    return executor_.reduce(elements(), pass);
  }
  template <class Pass>
  std::vector<typename Pass::Result> sum_outputs(const Pass& pass) const {
    return sum_outputs(pass, elements());
  }

  /// One Result per segment of elements, over the outputs of its block.
  template <class Pass>
  std::vector<typename Pass::Result> sum_outputs(const Pass& pass, const Segments& chosen) const {
    std::vector<typename Pass::Result> sums;
    for (const OutputLayout& output : outputs_) {
      Segments segments = output.for_passes;
      segments.first = chosen.first;
      segments.count = chosen.count;
      segments.directions = chosen.directions;
      auto results = executor_.reduce(segments, pass);
      for (std::size_t k = 0; k < sums.size(); ++k) results[k].merge(sums[k]);
      sums = std::move(results);
    }
    sums.resize(chosen.count);
    return sums;
  }

 private:
  /// Each block's part of one output tensor.
  struct OutputLayout {
    /// An empty list stands for Segments' null pointer.
    OutputLayout(const Executor& executor, Segments segments, std::vector<Index> own_starts = {},
                 std::vector<Index> own_offsets = {}, std::vector<Span> own_spans = {});

    Mirrored<Index> starts;
    Mirrored<Index> offsets;
    Mirrored<Span> spans;
    Segments on_host;
    Segments for_passes;
  };

  /// `first` is the output's position among them all.
  OutputLayout lay_out(std::size_t output, const Shape& shape, Index first) const;
  OutputLayout lay_out_windows(const Shape& shape, Index first) const;
  /// A block's number along an axis.
  Index index_along(int axis, Index block) const {
    return block / block_strides_[axis] % (shape_[axis] / extents_[axis]);
  }
  void assign_colours();

  Executor executor_;
  Shape shape_;
  Structure structure_;
  /// Per input axis: a block's extent, and its stride among the blocks. A scalar has one extent.
  std::vector<Index> extents_;
  std::vector<Index> block_strides_;
  /// Empty for blocks that lie end to end.
  Mirrored<Index> starts_;
  Mirrored<Index> offsets_;
  /// For the outputs that the input reaches.
  std::vector<OutputLayout> outputs_;
  std::vector<Index> colours_;
  Index colour_count_ = 1;
};

}  // namespace gradcheck::detail
