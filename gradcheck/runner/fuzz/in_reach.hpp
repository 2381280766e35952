// Whether drawn values leave a kernel any way to be right, and the engine a way to tell. Private.
#pragma once

#include <gradcheck/suite/test_case.hpp>

namespace gradcheck::detail {

/// Passes if the true outputs and gradients are representable, and is inconclusive if not.
const GradientProperty& in_reach();

/// Makes a failure inconclusive if the case is out of reach, if it rests on differences in double
/// at extreme inputs, or if cancelling terms explain it. With `has_harsh_inputs`, a reference that
/// loses its own accuracy is out of reach.
void excuse_if_out_of_reach(const GradientTestCase& test_case, bool has_harsh_inputs,
                            Result& result);

}  // namespace gradcheck::detail
