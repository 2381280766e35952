#include "ops/support/decompositions.hpp"

#include <limits>

#include <Eigen/Cholesky>
#include <Eigen/LU>

namespace gradcheck::ops {

namespace {

// One matrix type and two solvers, since each that Eigen instantiates takes seconds to compile.
using Dense = Eigen::MatrixXd;
using Stored = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

Dense read(const double* values, Index rows, Index columns) {
  return Eigen::Map<const Stored>(values, rows, columns);
}

void write(const Dense& matrix, double* values) {
  Eigen::Map<Stored>(values, matrix.rows(), matrix.cols()) = matrix;
}

Dense product(const Dense& a, const Dense& b) { return a * b; }

Dense solve_upper(const Dense& upper, Dense b) {
  if (b.size() > 0) upper.triangularView<Eigen::Upper>().solveInPlace(b);
  return b;
}

Dense solve_unit_lower(const Dense& lower, Dense b) {
  if (b.size() > 0) lower.triangularView<Eigen::UnitLower>().solveInPlace(b);
  return b;
}

Dense lower_factor(const Dense& a) {
  const Eigen::LLT<Dense> llt(Dense((a + a.transpose()) / 2));
  if (llt.info() == Eigen::Success) return llt.matrixL();
  return Dense::Constant(a.rows(), a.cols(), std::numeric_limits<double>::quiet_NaN());
}

// Eigen's own solve() would take a small pivot for 0.
Dense solve(const Dense& a, const Dense& b) {
  const Eigen::FullPivLU<Dense> lu(a);
  return lu.permutationQ() *
         solve_upper(lu.matrixLU(), solve_unit_lower(lu.matrixLU(), lu.permutationP() * b));
}

}  // namespace

void cholesky_factor(const double* a, Index n, double* lower) {
  if (n > 0) write(lower_factor(read(a, n, n)), lower);
}

void cholesky_gradient(const double* a, const double* upstream, Index n, double* gradient) {
  if (n == 0) return;
  const Dense upper = lower_factor(read(a, n, n)).transpose();
  Dense middle = product(upper, read(upstream, n, n)).triangularView<Eigen::Lower>();
  middle.diagonal() /= 2;
  const Dense half = solve_upper(upper, solve_upper(upper, middle).transpose());
  write((half + half.transpose()) / 2, gradient);
}

void solve_system(const double* a, const double* b, Index n, Index columns, double* x) {
  if (n > 0) write(solve(read(a, n, n), read(b, n, columns)), x);
}

void solve_gradients(const double* a, const double* b, const double* upstream, Index n,
                     Index columns, double* of_a, double* of_b) {
  if (n == 0) return;
  const Dense matrix = read(a, n, n);
  const Dense adjoint = solve(matrix.transpose(), read(upstream, n, columns));
  write(adjoint, of_b);
  write(-product(adjoint, solve(matrix, read(b, n, columns)).transpose()), of_a);
}

double determinant(const double* a, Index n) {
  return n == 0 ? 1 : Eigen::FullPivLU<Dense>(read(a, n, n)).determinant();
}

// With P A Q = L U, the adjugate is ±Q adj(U) inverse(L) P. Full pivoting leaves a zero pivot for
// last, and adj(U) never divides by that one. If another is zero, so is every cofactor.
void determinant_gradient(const double* a, double upstream, Index n, double* gradient) {
  if (n == 0) return;
  const Eigen::FullPivLU<Dense> lu(read(a, n, n));
  Dense upper = lu.matrixLU();
  Dense scales = Dense::Identity(n, n) * upper(n - 1, n - 1);
  scales(n - 1, n - 1) = upper(n - 1, n - 1) = 1;
  const double leading =
      upper.diagonal().prod() * lu.permutationP().determinant() * lu.permutationQ().determinant();
  if (leading == 0) return write(Dense::Zero(n, n), gradient);
  const Dense rest = solve_unit_lower(upper, lu.permutationP() * Dense(Dense::Identity(n, n)));
  const Dense adjugate = lu.permutationQ() * solve_upper(upper, product(scales, rest));
  write(adjugate.transpose() * leading * upstream, gradient);
}

}  // namespace gradcheck::ops
