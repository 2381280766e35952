// Finds out which outputs the parts of an input reach, by moving them. Every later probe tests the
// answer. Private.
#pragma once

#include <optional>

#include <gradcheck/engine/truth/blocks.hpp>
#include <gradcheck/engine/truth/survey.hpp>

namespace gradcheck::detail {

/// A step that moves the outputs, relative to an element's reach.
double trial_spacing(const Problem& problem, const Survey& survey);

/// Splits the input along each axis whose slices are independent.
Blocks find_blocks(Oracle& oracle, int input, double spacing);

/// The same axes, for a function that is smooth and computes in double.
std::vector<Split> find_splits(Oracle& oracle, int input);
/// How many weighted outputs of such a function one element moves.
Index count_moved_outputs(Oracle& oracle, int input, Index element);

/// Cuts `blocks` into tiles of about `size` elements or more, if the op has windows, as a
/// convolution has.
std::optional<Blocks> find_tiles(Oracle& oracle, int input, double spacing, const Blocks& blocks,
                                 Index size);

}  // namespace gradcheck::detail
