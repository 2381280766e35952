// A kernel and a Jacobian, in GoogleTest.
#include <gradcheck/eigen.hpp>
#include <gradcheck/gtest.hpp>

using namespace gradcheck;
using testing::HasSubstr;
using testing::Not;

namespace {

Op cube_with_slope(float factor) {
  return Op("cube")
      .with_elementwise_reference([](auto x) { return x * x * x; })
      .with_example({{8}})
      .with_backward(DType::F32, Device::cpu(), [=](const BackwardCall& call) {
        const auto* x = call.input<float>(0);
        for (Index i = 0; i < call.input(0).size(); ++i)
          call.gradient<float>(0)[i] = call.upstream<float>(0)[i] * factor * x[i] * x[i];
      });
}

TEST(Cube, HasTheRightGradient) {
  const Op cube = cube_with_slope(3);
  EXPECT_THAT(GradientTestCase(cube, DType::F32, {{8, 16}}), PassesGradcheck());
  EXPECT_THAT(GradientFuzzer(cube).with_cases(20), SurvivesFuzzing());
}

TEST(Cube, FailsWithTheReport) {
  const Op wrong = cube_with_slope(2);
  const GradientTestCase test_case(wrong, DType::F32, {{8, 16}});
  testing::StringMatchResultListener report;
  EXPECT_FALSE(testing::ExplainMatchResult(PassesGradcheck().or_skipped(), test_case, &report));
  EXPECT_THAT(report.str(), HasSubstr("scaled by 0.66"));
  EXPECT_THAT(GradientFuzzer(wrong).with_cases(20), Not(SurvivesFuzzing()));
}

TEST(Tensors, HaveMatchersToo) {
  const Tensor y(DType::F32, {2}, {1.0, 2.0});
  EXPECT_THAT(y, testing::AllOf(HasShape({2}), HasDType(DType::F32), IsOnDevice("cpu")));
  EXPECT_THAT(y, IsCloseTo(y));
  EXPECT_THAT(y, Not(IsCloseTo(Tensor(DType::F32, {2}, {1.0, 3.0}))));
  EXPECT_THAT(y, Not(HasShape({3})));
}

TEST(Polar, HasTheRightJacobian) {
  const auto to_polar = [](const Eigen::Vector2d& p) {
    return Eigen::Vector2d(p.norm(), std::atan2(p.y(), p.x()));
  };
  const Eigen::Vector2d point(3, 4);
  const Eigen::Matrix2d jacobian{{3.0 / 5, 4.0 / 5}, {-4.0 / 25, 3.0 / 25}};
  EXPECT_THAT(jacobian_case(to_polar, jacobian, point), PassesGradcheck());

  EXPECT_THAT(jacobian_case(to_polar, jacobian.transpose(), point), Not(PassesGradcheck()));
}

}  // namespace
