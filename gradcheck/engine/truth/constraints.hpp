// A constrained input is checked through a map onto its constraint, so that the engine can move
// any one element. The kernel's gradient goes back through the same map. Private.
#pragma once

#include <vector>

#include <gradcheck/op/precise_forward.hpp>

namespace gradcheck::detail {

/// `forward`, after the maps that leave `inputs` as they are.
PreciseForward within_constraints(PreciseForward forward, const Signature& signature,
                                  const std::vector<Tensor>& inputs);

/// The gradient with respect to the values that go into the map.
std::vector<double> pull_back(Constraint constraint, const Tensor& input,
                              std::vector<double> gradient);

/// Changes a direction, exactly in any dtype, into one that keeps the constraint.
void make_tangent(Constraint constraint, const Shape& shape, std::vector<double>& direction);

}  // namespace gradcheck::detail
