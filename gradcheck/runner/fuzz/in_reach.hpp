// Whether drawn values leave a kernel any way to be right. Private.
#pragma once

#include <gradcheck/suite/test_case.hpp>

namespace gradcheck::detail {

/// Passes if the true outputs and gradients are representable, and is inconclusive if not.
const GradientProperty& in_reach();

/// Makes a failure inconclusive if the case is out of reach. With `has_harsh_inputs`, that includes
/// a reference that loses its own accuracy.
void excuse_if_out_of_reach(const GradientTestCase& test_case, bool has_harsh_inputs,
                            Result& result);

}  // namespace gradcheck::detail
