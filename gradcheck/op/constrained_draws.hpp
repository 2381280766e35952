// Values that meet a domain's constraint, and the test that given ones do. Private.
#pragma once

#include <vector>

#include <gradcheck/op/domain.hpp>

namespace gradcheck::detail {

std::vector<double> draw_simplex(const Draw& draw);
std::vector<double> draw_symmetric(const Draw& draw);
std::vector<double> draw_positive_definite(const Draw& draw);

/// Throws an Error that names the first row or element that breaks the constraint.
void require_meets(Constraint constraint, const Tensor& values);

/// In square matrices of side `side`, laid end to end: the position across the diagonal.
inline Index mirrored_position(Index position, Index side) {
  return position - position % (side * side) + position % side * side + position / side % side;
}

}  // namespace gradcheck::detail
