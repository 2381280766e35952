// The sizes that matmul's reference and kernels share.
#pragma once

#include <utility>
#include <vector>

#include "ops/support/kernels.hpp"
#include "ops/support/shapes.hpp"

namespace gradcheck::ops {

/// Products of [m, k] and [k, n]. If b is one matrix, all of a's rows make one product.
struct MatmulSizes {
  MatmulSizes(const Shape& a, const Shape& b) : k(a[-1]), n(b.rank() > 1 ? b[-1] : 1) {
    if (b.rank() <= 2) {
      m = a.without_axis(-1).size();
      return;
    }
    m = a.rank() > 1 ? a[-2] : 1;
    const Shape batch = broadcast({batch_of(a), batch_of(b)});
    in_a = broadcast_positions(batch_of(a), batch);
    in_b = broadcast_positions(batch_of(b), batch);
  }
  explicit MatmulSizes(const KernelCall& call)
      : MatmulSizes(call.input(0).shape(), call.input(1).shape()) {}

  static Shape batch_of(const Shape& shape) {
    return sub_shape(shape, 0, shape.rank() > 2 ? shape.rank() - 2 : 0);
  }

  Index count() const { return std::ssize(in_a); }
  /// Where a product's matrices start.
  Index a_start(Index product) const { return in_a[product] * m * k; }
  Index b_start(Index product) const { return in_b[product] * k * n; }
  Index y_start(Index product) const { return product * m * n; }

  Index m = 1;
  Index k;
  Index n;
  /// For each product, the matrix that it takes from each input.
  std::vector<Index> in_a{0};
  std::vector<Index> in_b{0};
};

}  // namespace gradcheck::ops
