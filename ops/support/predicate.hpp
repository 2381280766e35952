// An elementwise op with a bool output, and so no gradient and no kernels. F has `definition`.
#pragma once

#include "ops/support/elementwise.hpp"

namespace gradcheck::ops {

template <class F, int N>
struct Predicate : ElementwiseReference<F, N> {
  static Op declare(const Op& op, const Domain& domain = Domain::normal()) {
    return ElementwiseReference<F, N>::declare(op, domain)
        .with_output("result", DType::Bool)
        .as_not_differentiable();
  }
};

}  // namespace gradcheck::ops
