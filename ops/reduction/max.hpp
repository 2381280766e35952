// The largest element over some axes.
#pragma once

#include "ops/support/extremum.hpp"

namespace gradcheck::ops {

struct Max : Extremum<Max, 1> {};

}  // namespace gradcheck::ops
