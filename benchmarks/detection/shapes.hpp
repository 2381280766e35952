// The shapes that each op of the catalogue is measured at.
#pragma once

#include "benchmarks/detection/selection.hpp"

namespace gradcheck::benchmark {

/// The first input has about 200 elements, or about a million.
Example example_of(const Op& op, Size size);

}  // namespace gradcheck::benchmark
