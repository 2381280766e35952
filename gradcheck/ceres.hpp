// Opt-in: checks the Jacobians of a cost function of Ceres Solver, from 2.1 on.
#pragma once

#include <string>
#include <vector>

#include <ceres/cost_function.h>
#include <ceres/manifold.h>

#include <gradcheck/gradcheck.hpp>

namespace gradcheck {

/// `manifolds` has one for each of the first blocks, or null. They and `cost` must outlive the
/// case.
///
///     EXPECT_THAT(jacobian_case(cost, {quaternion, point}, {&rotations}), PassesGradcheck());
inline GradientTestCase jacobian_case(const ceres::CostFunction& cost,
                                      const std::vector<std::vector<double>>& parameters,
                                      const std::vector<const ceres::Manifold*>& manifolds = {}) {
  const auto require = [](const std::string& what, Index expected, Index given) {
    if (given == expected) return;
    throw Error("cost function: expected " + std::to_string(expected) + " " + what + ", got " +
                std::to_string(given));
  };
  const auto& sizes = cost.parameter_block_sizes();
  require("parameter blocks", std::ssize(sizes), std::ssize(parameters));
  if (manifolds.size() > sizes.size())
    require("manifolds at most", std::ssize(sizes), std::ssize(manifolds));

  std::vector<ParameterBlock> blocks;
  for (std::size_t k = 0; k < sizes.size(); ++k) {
    const std::string block = "block " + std::to_string(k);
    require("values in " + block, sizes[k], std::ssize(parameters[k]));
    blocks.push_back({parameters[k]});
    const ceres::Manifold* const manifold = k < manifolds.size() ? manifolds[k] : nullptr;
    if (manifold == nullptr) continue;
    require("ambient dimensions in the manifold of " + block, sizes[k], manifold->AmbientSize());
    blocks.back().manifold =
        Manifold{manifold->TangentSize(),
                 [=](const double* x, const double* delta, double* moved) {
                   manifold->Plus(x, delta, moved);
                 },
                 [=](const double* x, double* jacobian) { manifold->PlusJacobian(x, jacobian); }};
  }
  const auto evaluate = [&cost](const double* const* values, double* residuals,
                                double** jacobians) {
    return cost.Evaluate(values, residuals, jacobians);
  };
  return jacobian_case("cost function", evaluate, cost.num_residuals(), blocks);
}

}  // namespace gradcheck
