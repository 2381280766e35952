// What the ops on batches of square matrices share. Matrices are row-major.
#pragma once

#include <utility>
#include <vector>

#include "ops/support/machine.hpp"

namespace gradcheck::ops {

/// The number of matrices in input 0. Throws unless they are square.
inline Index count_squares(const Shape& shape) {
  if (shape.rank() < 2 || shape[-1] != shape[-2]) reject_shapes("a shape [..., n, n]", {shape});
  return sub_shape(shape, 0, shape.rank() - 2).size();
}

/// The work grows with the cube of n.
inline Example square_shapes(const FuzzDraw& draw) {
  const Index n = draw.extent("n", 0, 33);
  return {{concatenated(draw.shape("batch", 0, 2), {n, n})}};
}

/// A small perturbation of the identity, with its rows rotated so that elimination has to pivot.
inline Domain well_conditioned() {
  return Domain::custom([](const Draw& draw) {
    const Index n = draw.shape[-1];
    std::vector<double> values(draw.shape.size());
    for (Index i = 0; i < draw.shape.size(); ++i)
      values[i] =
          (i % n == (i / n + 1) % n ? 1 : 0) + (draw.random.uniform(i) - 0.5) / std::sqrt(n);
    return values;
  });
}

/// For references: Gaussian elimination with row pivots. Makes a upper triangular, does the same to
/// the rows of b, which is [n, columns], and gives the determinant.
template <class T>
T eliminate(std::vector<T>& a, Index n, T* b, Index columns) {
  T determinant = 1;
  for (Index k = 0; k < n; ++k) {
    Index pivot = k;
    for (Index r = k + 1; r < n; ++r)
      pivot = math::abs(a[r * n + k]) > math::abs(a[pivot * n + k]) ? r : pivot;
    if (pivot != k) {
      std::swap_ranges(&a[k * n], &a[k * n] + n, &a[pivot * n]);
      std::swap_ranges(b + k * columns, b + (k + 1) * columns, b + pivot * columns);
      determinant = -determinant;
    }
    determinant *= a[k * n + k];
    for (Index r = k + 1; r < n && a[k * n + k] != 0; ++r) {
      const T factor = a[r * n + k] / a[k * n + k];
      for (Index c = k; c < n; ++c) a[r * n + c] -= factor * a[k * n + c];
      for (Index c = 0; c < columns; ++c) b[r * columns + c] -= factor * b[k * columns + c];
    }
  }
  return determinant;
}

}  // namespace gradcheck::ops
