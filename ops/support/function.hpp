// An elementwise op is one header, with a struct of static functions that all devices share:
// `value(x)` and `slope(x, y)`, or `value(a, b)` and `slopes(a, b)`. `value` serves any scalar
// type, and the others float and double. It may also have `declare(op)`, to set a domain.
#pragma once

#include <array>

#include "ops/support/kernels.hpp"

namespace gradcheck::ops {

template <class F>
concept UnaryFunction = requires { F::value(0.0); };

}  // namespace gradcheck::ops
