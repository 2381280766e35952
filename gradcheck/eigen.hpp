// Opt-in: makes Real an Eigen scalar, so that a reference can be written with Eigen, and checks a
// Jacobian that is an Eigen matrix.
#pragma once

#include <Eigen/Core>

#include <gradcheck/core/math.hpp>
#include <gradcheck/suite/jacobian.hpp>

template <>
struct Eigen::NumTraits<gradcheck::Real> : Eigen::GenericNumTraits<gradcheck::Real> {
  static constexpr int RequireInitialization = 1;
  // Costs in units of a double's, which keep Eigen from computing an operand twice.
  static constexpr int ReadCost = 4;
  static constexpr int AddCost = 50;
  static constexpr int MulCost = 50;

  static gradcheck::Real dummy_precision() { return 1e-50; }
};

namespace gradcheck {

/// `residuals(x)` gives a vector, and `jacobian` is its claimed derivative at `x`. With a manifold
/// that may have a column per tangent direction, or if there are more, one per element of `x`.
template <class Residuals, class Jacobian, class Point>
GradientTestCase jacobian_case(Residuals residuals, const Eigen::MatrixBase<Jacobian>& jacobian,
                               const Eigen::MatrixBase<Point>& x,
                               std::optional<Manifold> manifold = std::nullopt) {
  using Rows = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  using Argument = typename Point::PlainObject;
  const Rows claim = jacobian;
  const Eigen::VectorXd values = x;
  if (manifold) manifold->has_tangent_columns = claim.cols() == manifold->tangent_size;
  const auto evaluate = [=](const double* const* parameters, double* results, double** jacobians) {
    const Argument point = Eigen::Map<const Eigen::VectorXd>(*parameters, values.size());
    const Eigen::VectorXd found = residuals(point);
    if (found.size() != claim.rows() ||
        (claim.cols() != values.size() && !(manifold && manifold->has_tangent_columns))) {
      throw Error("expected a Jacobian of shape " + to_string(Shape{found.size(), values.size()}) +
                  ", got " + to_string(Shape{claim.rows(), claim.cols()}));
    }
    Eigen::Map<Eigen::VectorXd>(results, found.size()) = found;
    if (jacobians != nullptr) Eigen::Map<Rows>(*jacobians, claim.rows(), claim.cols()) = claim;
    return true;
  };
  return jacobian_case("jacobian", evaluate, claim.rows(),
                       {{{values.data(), values.data() + values.size()}, manifold}});
}

}  // namespace gradcheck
