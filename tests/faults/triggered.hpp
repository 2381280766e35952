// Faults that only some shapes, layouts, attributes or values show, in ops that say nothing of
// which.
#pragma once

#include <vector>

#include <gradcheck/op/op.hpp>

namespace gradcheck::testing::faults {

/// Each faulty op, or its right twin under the same name. A name that starts with "tail_" is that
/// of a fault in a tiny gradient, which needs RelativeAccuracy.
std::vector<Op> triggered_ops(bool are_faulty);

}  // namespace gradcheck::testing::faults
