// Splits an input into blocks that reach disjoint outputs, so that one evaluation can probe them
// all. Private.
#pragma once

#include <vector>

#include <gradcheck/engine/oracle.hpp>

namespace gradcheck::detail {

/// A probe showed that blocks are not independent after all.
struct WrongBlocks {};

class Blocks {
 public:
  /// One block, which assumes nothing.
  static Blocks whole(const Problem& problem, int input);
  /// Finds the axes along which slices are independent. `spacing`, relative to an element's
  /// reach, is a step that moves the outputs.
  static Blocks discover(Oracle& oracle, int input, double spacing);

  Index count() const { return std::ssize(starts_); }
  /// Input elements per block.
  Index size() const { return std::ssize(offsets_); }
  /// The longest axis inside a block.
  Index longest_axis() const { return longest_axis_; }

  Index element(Index block, Index member) const { return starts_[block] + offsets_[member]; }
  Index block_of_element(Index element) const;
  /// count() for an output that the input does not reach.
  Index block_of_output(Index output) const { return block_of_output_[output]; }

 private:
  /// An independent input axis, and for each output the axis that follows it. That is -1 for an
  /// output that does not move.
  struct Split {
    int axis;
    std::vector<int> output_axes;
  };

  Blocks(const Problem& problem, int input, const std::vector<Split>& splits);

  Shape shape_;
  /// Per input axis: its stride among the blocks, or 0 if it lies inside them.
  std::vector<Index> block_strides_;
  std::vector<Index> starts_;
  std::vector<Index> offsets_;
  std::vector<Index> block_of_output_;
  Index longest_axis_ = 1;
};

}  // namespace gradcheck::detail
