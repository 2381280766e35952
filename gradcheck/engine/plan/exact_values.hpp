// Values that a quantiser holds exactly, whatever its blocks and its way to scale them. Private.
#pragma once

#include <cstdint>
#include <vector>

#include <gradcheck/engine/case_point.hpp>

namespace gradcheck::detail {

/// Which neighbours get different scales. Were all equal, the wrong one would not show.
enum class Doubled : std::uint8_t { Rows, Columns, SmallTiles, LargeTiles, None };

/// The inputs that a kernel may quantise, and that can take other values.
std::vector<int> operands_of(const CasePoint& point);

/// For an op with a quantised arithmetic. The operands and the upstream gradients keep about their
/// sizes, and their signs if they have but one.
CasePoint held_exactly(const CasePoint& point, Doubled doubled);

/// Points at which a right quantiser has little bias. Each quantised operand and the upstream
/// gradients get one for each sign, with values between the levels and exact scales. Where
/// intermediates are quantised, all tensors are drawn from a bell curve, doubled as above.
std::vector<CasePoint> between_levels(const CasePoint& point);

/// With zeros for the values that the arithmetic may lose beside their tensor's largest.
CasePoint within_range(const CasePoint& point);

}  // namespace gradcheck::detail
