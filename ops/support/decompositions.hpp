// Eigen's decompositions of one row-major n by n matrix, compiled once.
#pragma once

#include <gradcheck/core/shape.hpp>

namespace gradcheck::ops {

/// The lower factor of a's symmetric part, or NaN if that is not positive definite.
void cholesky_factor(const double* a, Index n, double* lower);
void cholesky_gradient(const double* a, const double* upstream, Index n, double* gradient);

/// b, x and the upstream gradient are [n, columns].
void solve_system(const double* a, const double* b, Index n, Index columns, double* x);
void solve_gradients(const double* a, const double* b, const double* upstream, Index n,
                     Index columns, double* of_a, double* of_b);

double determinant(const double* a, Index n);
/// The cofactors times `upstream`. They are right at a singular matrix too.
void determinant_gradient(const double* a, double upstream, Index n, double* gradient);

}  // namespace gradcheck::ops
