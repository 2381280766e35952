// Values that a quantiser holds exactly, whatever its blocks and its way to scale them. Private.
#pragma once

#include <cstdint>
#include <vector>

#include <gradcheck/engine/case_point.hpp>

namespace gradcheck::detail {

/// Which neighbours get different scales. Were all equal, the wrong one would not show.
enum class Doubled : std::uint8_t { Rows, Columns, None };

/// The inputs that a kernel may quantise, and that can take other values.
std::vector<int> operands_of(const CasePoint& point);

/// For an op with a quantised arithmetic. The operands and the upstream gradients keep about their
/// sizes, and their signs if they have but one.
CasePoint held_exactly(const CasePoint& point, Doubled doubled);

/// For a tensor of such a point, with none doubled: most values lie anywhere between the levels.
/// Each block keeps its scale, so none is clipped.
Tensor between_levels(const Tensor& exact, const Domain& domain, Random random);

}  // namespace gradcheck::detail
