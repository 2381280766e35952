// A cost function of Ceres Solver with hand-written Jacobians, and a quaternion among its blocks.
#include <Eigen/Geometry>
#include <ceres/sized_cost_function.h>

#include <gradcheck/ceres.hpp>
#include <gradcheck/gtest.hpp>

using namespace gradcheck;
using testing::HasSubstr;

namespace {

/// A point, rotated by a unit quaternion (w, x, y, z), less where it was seen.
class RotatedPoint : public ceres::SizedCostFunction<3, 4, 3> {
 public:
  /// Added to one entry of the point's Jacobian.
  double mistake = 0;

  bool Evaluate(const double* const* parameters, double* residuals,
                double** jacobians) const override {
    using Eigen::Map, Eigen::Matrix, Eigen::RowMajor, Eigen::Vector3d;
    const double* const q = parameters[0];
    const auto rotation = Eigen::Quaterniond(q[0], q[1], q[2], q[3]).normalized();
    const Vector3d rotated = rotation * Map<const Vector3d>(parameters[1]);
    Map<Vector3d>{residuals} = rotated - Vector3d(0.5, 1, -2);
    if (jacobians == nullptr) return true;

    if (jacobians[0] != nullptr) {
      // Of the formula for unit quaternions, so it is right only on their tangent space.
      const Map<const Vector3d> p(parameters[1]);
      const Vector3d v = rotation.vec();
      Map<Matrix<double, 3, 4, RowMajor>> by_rotation(jacobians[0]);
      by_rotation.col(0) = 2 * v.cross(p);
      for (int k = 0; k < 3; ++k) {
        const Vector3d e = Vector3d::Unit(k);
        by_rotation.col(k + 1) =
            2 * (q[0] * e.cross(p) + e.cross(v.cross(p)) + v.cross(e.cross(p)));
      }
    }
    if (jacobians[1] != nullptr) {
      Map<Matrix<double, 3, 3, RowMajor>> by_point(jacobians[1]);
      by_point = rotation.toRotationMatrix();
      by_point(2, 1) += mistake;
    }
    return true;
  }
};

const std::vector<double> quaternion{0.7, 0.1, -0.5, 0.5};
const std::vector<double> point{1, -2, 3};

TEST(RotatedPoint, HasTheRightJacobians) {
  const RotatedPoint cost;
  const ceres::QuaternionManifold rotations;
  EXPECT_THAT(jacobian_case(cost, {quaternion, point}, {&rotations}), PassesGradcheck());
}

TEST(RotatedPoint, NeedsItsManifold) {
  const RotatedPoint cost;
  EXPECT_EQ(jacobian_case(cost, {quaternion, point}).run().verdict, Verdict::Fail);
}

TEST(RotatedPoint, FailsWithTheBlockTheRowAndTheColumn) {
  RotatedPoint cost;
  cost.mistake = 1e-6;
  const ceres::QuaternionManifold rotations;
  const Result result = jacobian_case(cost, {quaternion, point}, {&rotations}).run();
  EXPECT_EQ(result.verdict, Verdict::Fail);
  EXPECT_THAT(to_string(result), HasSubstr("Jacobian of block 1"));
  EXPECT_THAT(to_string(result), HasSubstr("row 2, column 1"));
}

TEST(RotatedPoint, RefusesBlocksOfOtherSizes) {
  const RotatedPoint cost;
  EXPECT_THROW(jacobian_case(cost, {point, point}), Error);
}

}  // namespace
