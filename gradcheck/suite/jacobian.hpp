// Checks a hand-written Jacobian, as a least-squares solver takes it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <gradcheck/suite/test_case.hpp>

namespace gradcheck {

/// Writes the residuals. Unless `jacobians` is null, it also writes each parameter block's
/// Jacobian, row by row, with a row per residual. False if it is not defined at these parameters.
using ResidualFunction =
    std::function<bool(const double* const* parameters, double* residuals, double** jacobians)>;

/// The ways in which a parameter block can move, as a unit quaternion has three.
struct Manifold {
  Index tangent_size = 0;
  /// Writes x moved by a tangent vector, which leaves it where it is if that is zero.
  std::function<void(const double* x, const double* delta, double* moved)> plus;
  /// Optional. Writes the Jacobian of `plus` at delta = 0, row by row, which is then checked too.
  std::function<void(const double* x, double* jacobian)> plus_jacobian{};
  /// The block's Jacobian has a column per tangent direction, in place of one per parameter.
  bool has_tangent_columns = false;
};

struct ParameterBlock {
  std::vector<double> values;
  /// With one, the Jacobian is judged on the tangent space alone, and a column is a direction in
  /// it.
  std::optional<Manifold> manifold{};
};

/// An f64 case whose gradients are the Jacobian's blocks at these parameters. It keeps a copy of
/// `function`. Throws an Error if that is not defined there.
GradientTestCase jacobian_case(const std::string& name, const ResidualFunction& function,
                               Index residual_count, const std::vector<ParameterBlock>& blocks);

namespace detail {
/// Puts the result of such a case in a Jacobian's words, and takes out its upstream gradient.
void word_for_jacobian(Result& result, const Tensor& weights);
}  // namespace detail

}  // namespace gradcheck
