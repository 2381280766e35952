// The smallest element over some axes.
#pragma once

#include "ops/support/extremum.hpp"

namespace gradcheck::ops {

struct Min : Extremum<Min, -1> {};

}  // namespace gradcheck::ops
