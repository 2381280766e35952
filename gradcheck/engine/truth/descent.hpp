// Goes from groups down to single elements. Private.
#pragma once

#include <vector>

#include <gradcheck/engine/truth/screening.hpp>

namespace gradcheck::detail {

/// Adds an element of each block's worst group to a screening of groups. It is the worst element,
/// unless none can be over budget. Of blocks in several colours, it leaves out those that look
/// right, but for the colour of the worst group.
void descend(const Subject& subject, Screening& screening);

/// Halves some groups of a screening, each in another block, keeping the half with the larger
/// residual, until one element is left.
std::vector<Direction> bisect(const Subject& subject, const Screening& screening,
                              const std::vector<Index>& groups);

}  // namespace gradcheck::detail
